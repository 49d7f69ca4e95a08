/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef KBENCH_BLOCKS_H
#define KBENCH_BLOCKS_H

#include "branches.h"
#include "caches.h"

enum ending { GOES_ON, CALLS, RETURNS, ENDS_INTERRUPT };

/* Instructions that QEMU runs in one go. Only the last can change the flow of control. */
struct block {
	uint64_t address, end;
	uint64_t at_edge;	/* its last instruction, if that may run into the next page */
	enum ending ending;
	struct branch *branch;	/* the conditional jump that ends it, or NULL */
	bool replaces_return;	/* it starts as a retpoline does, once that has called itself */
	int counts[COUNTERS];	/* those that every run of it adds */
	enum counter last;	/* the kind of its last instruction */
	char sizes[];		/* of each instruction, as one hexadecimal digit */
};

/* Whether it is a string instruction with a rep prefix, which QEMU runs as a jump to itself. */
bool blocks_repeats(const uint8_t *bytes);

/* Returns what the instruction adds to a pointer in one register, or else NO_DISPLACEMENT. */
int32_t blocks_displacement(const uint8_t *bytes);

/* Returns the kind of the instruction, which is INSTRUCTIONS for an ordinary one. */
enum counter blocks_append(struct block *block, const uint8_t *bytes, size_t size);

#endif /* KBENCH_BLOCKS_H */
