// SPDX-License-Identifier: GPL-2.0-only
/*
 * The calls that each of the kernel's threads is in. A plugin cannot read a
 * register, so a thread is known by the stack that a call or a return touches.
 * Frames end by their place on that stack, since a mitigation may make calls
 * that never return.
 */

#include <stdlib.h>

#include "threads.h"

#define MAX_DEPTH	128
#define BUCKETS		1021

struct thread {
	uint64_t stack;
	struct thread *chain;
	int depth;
	uint64_t slots[MAX_DEPTH];
	struct node *calls[MAX_DEPTH];
};

static struct thread *buckets[BUCKETS], *last;

static struct thread *thread_of(uint64_t stack)
{
	struct thread **link;

	if (last && last->stack == stack)
		return last;
	link = &buckets[stack % BUCKETS];
	while (*link && (*link)->stack != stack)
		link = &(*link)->chain;
	if (!*link) {
		*link = calloc(1, sizeof(**link));
		if (!*link)
			abort();
		(*link)->stack = stack;
	}
	last = *link;
	return last;
}

struct node *threads_return(uint64_t slot)
{
	struct thread *thread = thread_of(slot >> STACK_SHIFT);

	while (thread->depth && thread->slots[thread->depth - 1] <= slot)
		thread->depth--;
	return thread->depth ? thread->calls[thread->depth - 1] : NULL;
}

struct node *threads_call(uint64_t slot, const struct block *block)
{
	struct node *caller = threads_return(slot);
	struct thread *thread = thread_of(slot >> STACK_SHIFT);

	if (thread->depth == MAX_DEPTH)
		return caller;
	thread->slots[thread->depth] = slot;
	thread->calls[thread->depth] = stacks_node(NULL, caller, block);
	return thread->calls[thread->depth++];
}

void threads_clear(void)
{
	int i;

	for (i = 0; i < BUCKETS; i++) {
		while ((last = buckets[i])) {
			buckets[i] = last->chain;
			free(last);
		}
	}
}
