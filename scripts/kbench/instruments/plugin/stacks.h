/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef KBENCH_STACKS_H
#define KBENCH_STACKS_H

#include <stdio.h>

#include "blocks.h"

enum phase { EMPTY, WARM, COUNTED, PHASES };

/* A block of code, as reached through one chain of calls. */
struct node {
	struct node *caller;	/* the block that made the call, or NULL */
	const struct block *block;
	struct node *after;	/* the one that followed it last, which is tried first */
	uint64_t visits;	/* in the phase COUNTED */
	/* Those under the RTNL lock: in all, in the hold that goes on, and in the longest. */
	uint64_t locked_visits, hold_visits, longest_visits;
	struct node *next_in_hold, *next_in_longest;
	int64_t whole_runs[PHASES];	/* each of which adds the block's own counts */
	struct node *chain, *next;	/* in its bucket, and among all */
	uint64_t number;
	int64_t counts[PHASES][COUNTERS];	/* all the rest */
};

struct node *stacks_node(struct node *before, struct node *caller, const struct block *block);
void stacks_write_and_clear(FILE *out);

#endif /* KBENCH_STACKS_H */
