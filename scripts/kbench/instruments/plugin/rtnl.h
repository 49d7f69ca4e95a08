/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef KBENCH_RTNL_H
#define KBENCH_RTNL_H

#include "stacks.h"

/* Returns whether the symbols include the code that unlocks a mutex. */
/* The hold that lasted longest, with the times that the CPU halted until the next tick. */
struct rtnl_span {
	uint64_t instructions, halts;
};

bool rtnl_find_unlocking(FILE *kallsyms);
/* @thread did an atomic operation on the lock, in @block. */
void rtnl_touch(uint64_t thread, const struct block *block);
void rtnl_visit(uint64_t thread, struct node *node);
void rtnl_halt(void);
struct rtnl_span rtnl_clear(void);

#endif /* KBENCH_RTNL_H */
