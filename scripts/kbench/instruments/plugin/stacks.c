// SPDX-License-Identifier: GPL-2.0-only
/* The counts of each call stack. */

#include <stdlib.h>
#include <string.h>

#include "stacks.h"

#define BUCKET_BITS	16

static struct node *buckets[1 << BUCKET_BITS];
static struct node *first, **last = &first;	/* all of them, each after its caller */
static uint64_t nr_nodes;

/* QEMU may translate the same code again, and may then end the block elsewhere. */
static bool same(const struct block *one, const struct block *other)
{
	return one == other || (one->address == other->address && one->end == other->end);
}

static struct node *find(struct node *caller, const struct block *block)
{
	uint64_t hash = ((uintptr_t)caller * 31 + block->address) * 0x9e3779b97f4a7c15;
	struct node **link = &buckets[hash >> (64 - BUCKET_BITS)];

	while (*link && ((*link)->caller != caller || !same((*link)->block, block)))
		link = &(*link)->chain;
	if (!*link) {
		*link = calloc(1, sizeof(**link));
		if (!*link)
			abort();
		(*link)->caller = caller;
		(*link)->block = block;
		(*link)->number = ++nr_nodes;
		*last = *link;
		last = &(*link)->next;
	}
	return *link;
}

struct node *stacks_node(struct node *before, struct node *caller, const struct block *block)
{
	struct node *node = before ? before->after : NULL;

	if (node && node->caller == caller && node->block == block)
		return node;
	node = find(caller, block);
	if (before)
		before->after = node;
	return node;
}

/* instruments/counts.py reads this. */
struct record {
	uint64_t caller;	/* its number, from 1 */
	uint64_t address, end;
	uint64_t visits, locked_visits, longest_visits;
	uint64_t sizes_start, sizes_length;	/* in the text that follows the records */
	int64_t empty[COUNTERS], counted[COUNTERS];
};

static void add_up(int64_t counts[COUNTERS], const struct node *node, enum phase phase)
{
	int i;

	for (i = 0; i < COUNTERS; i++)
		counts[i] = node->counts[phase][i] +
			    node->whole_runs[phase] * node->block->counts[i];
}

/* The number of nodes, a record for each, and the sizes of their instructions. */
void stacks_write_and_clear(FILE *out)
{
	struct record record = {};
	struct node *node;

	fwrite(&nr_nodes, sizeof(nr_nodes), 1, out);
	for (node = first; node; node = node->next) {
		record.caller = node->caller ? node->caller->number : 0;
		record.address = node->block->address;
		record.end = node->block->end;
		record.visits = node->visits;
		record.locked_visits = node->locked_visits;
		record.longest_visits = node->longest_visits;
		record.sizes_start += record.sizes_length;
		record.sizes_length = node->block->counts[INSTRUCTIONS];
		add_up(record.empty, node, EMPTY);
		add_up(record.counted, node, COUNTED);
		fwrite(&record, sizeof(record), 1, out);
	}
	while ((node = first)) {
		fputs(node->block->sizes, out);
		first = node->next;
		free(node);
	}
	memset(buckets, 0, sizeof(buckets));
	last = &first;
	nr_nodes = 0;
}
