/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef KBENCH_STACKS_H
#define KBENCH_STACKS_H

#include <stdio.h>

#include "caches.h"

enum phase { EMPTY, WARM, COUNTED, PHASES };

/* A block of code, as reached through one chain of calls. */
struct node {
	struct node *caller;	/* the block that made the call, or NULL */
	uint64_t address;
	struct node *chain;
	uint64_t visits;
	int64_t counts[PHASES][COUNTERS];
};

struct node *stacks_node(struct node *caller, uint64_t address);
void stacks_write_and_clear(FILE *out);

#endif /* KBENCH_STACKS_H */
