/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef KBENCH_THREADS_H
#define KBENCH_THREADS_H

#include "stacks.h"

#define STACK_SHIFT	14	/* the kernel aligns a stack to its size */

/* @slot is where the return address lies. Both return the caller of the code that follows. */
struct node *threads_call(uint64_t slot, const struct block *block);
struct node *threads_return(uint64_t slot);
void threads_clear(void);

#endif /* KBENCH_THREADS_H */
