// SPDX-License-Identifier: GPL-2.0-only
/* The counts of each call stack. */

#include <stdlib.h>

#include "stacks.h"

#define BUCKET_BITS	16

static struct place *buckets[1 << BUCKET_BITS];

struct place *stacks_place(struct place *caller, uint64_t address)
{
	uint64_t hash = ((uintptr_t)caller * 31 + address) * 0x9e3779b97f4a7c15;
	struct place **link = &buckets[hash >> (64 - BUCKET_BITS)];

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
static void write_place(FILE *out, const struct place *place)
{
	int i;

	fprintf(out, "%lu %lu %lu %lu", (uintptr_t)place, (uintptr_t)place->caller,
		place->address, place->visits);
	for (i = 0; i < 2 * COUNTERS; i++)
		fprintf(out, " %ld", place->counts[i < COUNTERS ? EMPTY : COUNTED][i % COUNTERS]);
	fputc('\n', out);
}

void stacks_write_and_clear(FILE *out)
{
	struct place *place;
	int i;

	for (i = 0; i < 1 << BUCKET_BITS; i++)
		for (place = buckets[i]; place; place = place->chain)
			write_place(out, place);
	for (i = 0; i < 1 << BUCKET_BITS; i++) {
		while ((place = buckets[i])) {
			buckets[i] = place->chain;
			free(place);
		}
	}
}
