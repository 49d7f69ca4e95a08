// SPDX-License-Identifier: GPL-2.0-only
/*
 * The model's branch predictor. Each conditional jump remembers its own last
 * outcomes, and has a two-bit counter for each such history. No two jumps
 * share anything, so neither moving code nor adding a jump disturbs another.
 */

#include <stdlib.h>

#include "branches.h"

#define HISTORY_BITS	12
#define BUCKET_BITS	16

struct branch {
	uint64_t address;
	struct branch *chain;
	unsigned int history;
	int8_t *leanings;	/* for each history: 2 or 1 to jump, -1 or -2 not to, 0 if new */
};

static struct branch *buckets[1 << BUCKET_BITS];

static void *zeroed(size_t size)
{
	void *memory = calloc(1, size);

	if (!memory)
		abort();
	return memory;
}

struct branch *branches_find(uint64_t address)
{
	struct branch **link = &buckets[address * 0x9e3779b97f4a7c15 >> (64 - BUCKET_BITS)];

	while (*link && (*link)->address != address)
		link = &(*link)->chain;
	if (!*link) {
		*link = zeroed(sizeof(**link));
		(*link)->address = address;
	}
	return *link;
}

bool branches_learn(struct branch *branch, bool taken)
{
	int way = taken ? 1 : -1, agreement;
	int8_t *leaning;

	if (!branch->leanings)
		branch->leanings = zeroed(1 << HISTORY_BITS);
	leaning = &branch->leanings[branch->history];
	/* After a new history, a jump is expected to go as it last did. */
	agreement = way * (*leaning ?: branch->history & 1 ? 1 : -1);
	*leaning = way * (agreement > 0 ? 2 : agreement == -1 ? 1 : -1);
	branch->history = (branch->history << 1 | taken) % (1 << HISTORY_BITS);
	return agreement < 0;
}

void branches_clear(void)
{
	struct branch *branch;
	int i;

	for (i = 0; i < 1 << BUCKET_BITS; i++) {
		for (branch = buckets[i]; branch; branch = branch->chain) {
			free(branch->leanings);
			branch->leanings = NULL;
			branch->history = 0;
		}
	}
}
