// SPDX-License-Identifier: GPL-2.0-only
/* The counts of each call stack. */

#include <stdlib.h>

#include "stacks.h"

#define BUCKET_BITS	16

static struct node *buckets[1 << BUCKET_BITS];

struct node *stacks_node(struct node *caller, uint64_t address)
{
	uint64_t hash = ((uintptr_t)caller * 31 + address) * 0x9e3779b97f4a7c15;
	struct node **link = &buckets[hash >> (64 - BUCKET_BITS)];

	while (*link && ((*link)->caller != caller || (*link)->address != address))
		link = &(*link)->chain;
	if (!*link) {
		*link = calloc(1, sizeof(**link));
		if (!*link)
			abort();
		(*link)->caller = caller;
		(*link)->address = address;
	}
	return *link;
}

/* It, its caller, its address and its visits; the counts of empty batches, then the others. */
static void write_node(FILE *out, const struct node *node)
{
	int i;

	fprintf(out, "%lu %lu %lu %lu", (uintptr_t)node, (uintptr_t)node->caller,
		node->address, node->visits);
	for (i = 0; i < 2 * COUNTERS; i++)
		fprintf(out, " %ld", node->counts[i < COUNTERS ? EMPTY : COUNTED][i % COUNTERS]);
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
