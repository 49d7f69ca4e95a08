// SPDX-License-Identifier: GPL-2.0-only
/*
 * What runs under the RTNL lock. The kernel inlines rtnl_lock(), so a hold is
 * known by the atomic operations on the mutex itself. One in the code that
 * unlocks ends the hold, and any other starts it if the lock is free.
 */

#include <stdlib.h>
#include <string.h>

#include "rtnl.h"

#define MAX_UNLOCKING	8
#define USUAL_JIFFY	4000000	/* instructions, which only rank one hold against another */

static struct {
	uint64_t start, end;
} unlocking[MAX_UNLOCKING];

static uint64_t holder;	/* a thread, or 0 */
static uint64_t instructions, most_instructions;
static uint64_t halts;	/* of the CPU, in the hold that goes on */
static struct rtnl_span slowest;
static struct node *in_hold, *in_longest;	/* lists */

static bool is_unlocking(const char *name)
{
	return !strcmp(name, "mutex_unlock") || strstr(name, "__mutex_unlock_slowpath") == name;
}

/* The kernel lists its own symbols in order, so each ends where the next starts. */
bool rtnl_find_unlocking(FILE *kallsyms)
{
	uint64_t address;
	char name[512];
	int found = 0;

	while (fscanf(kallsyms, "%lx %*c %511s%*[^\n]", &address, name) == 2) {
		if (found && !unlocking[found - 1].end && address > unlocking[found - 1].start)
			unlocking[found - 1].end = address;
		if (found < MAX_UNLOCKING && is_unlocking(name))
			unlocking[found++].start = address;
	}
	return found;
}

static bool unlocks(const struct block *block)
{
	int i;

	for (i = 0; i < MAX_UNLOCKING; i++)
		if (block->address >= unlocking[i].start && block->address < unlocking[i].end)
			return true;
	return false;
}

static void release(void)
{
	bool longest = instructions > most_instructions;
	struct node *node;

	if (instructions + halts * USUAL_JIFFY > slowest.instructions + slowest.halts * USUAL_JIFFY)
		slowest = (struct rtnl_span){ instructions, halts };
	if (longest) {
		for (node = in_longest; node; node = node->next_in_longest)
			node->longest_visits = 0;
		in_longest = in_hold;
		most_instructions = instructions;
	}
	for (node = in_hold; node; node = node->next_in_hold) {
		if (longest) {
			node->longest_visits = node->hold_visits;
			node->next_in_longest = node->next_in_hold;
		}
		node->hold_visits = 0;
	}
	in_hold = NULL;
	instructions = 0;
	halts = 0;
	holder = 0;
}

void rtnl_touch(uint64_t thread, const struct block *block)
{
	if (!unlocks(block))
		holder = holder ?: thread;
	else if (holder == thread)
		release();
}

void rtnl_visit(uint64_t thread, struct node *node)
{
	if (!holder || thread != holder)
		return;
	if (!node->hold_visits++) {
		node->next_in_hold = in_hold;
		in_hold = node;
	}
	node->locked_visits++;
	instructions += node->block->counts[INSTRUCTIONS];
}

void rtnl_halt(void)
{
	if (holder)
		halts++;
}

/* A hold that has not ended counts as far as it has come. Call this before the nodes are freed. */
struct rtnl_span rtnl_clear(void)
{
	struct rtnl_span found;

	release();
	found = slowest;
	slowest = (struct rtnl_span){};
	in_longest = NULL;
	most_instructions = 0;
	return found;
}
