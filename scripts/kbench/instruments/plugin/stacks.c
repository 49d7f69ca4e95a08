// SPDX-License-Identifier: GPL-2.0-only
/* The counts of each call stack. */

#include <stdlib.h>

#include "stacks.h"

#define BUCKET_BITS	18

static struct node *buckets[1 << BUCKET_BITS];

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

static void write_counts(FILE *out, const struct node *node, enum phase phase)
{
	int i;

	for (i = 0; i < COUNTERS; i++)
		fprintf(out, " %ld",
			node->counts[phase][i] + node->whole_runs[phase] * node->block->counts[i]);
}

/*
 * The sizes of its instructions; it, its caller, its address and its visits;
 * its visits under the RTNL lock, and those in the longest hold of that lock;
 * the counts of empty batches, and then the others.
 */
static void write_node(FILE *out, const struct node *node)
{
	fprintf(out, "%s %lu %lu %lu %lu %lu %lu", node->block->sizes, (uintptr_t)node,
		(uintptr_t)node->caller, node->block->address, node->visits,
		node->locked_visits, node->longest_visits);
	write_counts(out, node, EMPTY);
	write_counts(out, node, COUNTED);
	fputc('\n', out);
}

void stacks_write_and_clear(FILE *out)
{
	struct node *node;
	int i;

	for (i = 0; i < 1 << BUCKET_BITS; i++)
		for (node = buckets[i]; node; node = node->chain)
			write_node(out, node);
	for (i = 0; i < 1 << BUCKET_BITS; i++) {
		while ((node = buckets[i])) {
			buckets[i] = node->chain;
			free(node);
		}
	}
}
