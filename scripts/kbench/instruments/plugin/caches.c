// SPDX-License-Identifier: GPL-2.0-only
/*
 * The model's data caches. Each CPU has an L1 that holds the lines it used
 * last, and a larger L2 that does the same. They are fully associative, so a
 * count does not depend on which pages the kernel happened to allocate.
 * A store takes its line away from every other CPU.
 *
 * One ring has a CPU's lines in the order of their use, and the L1 is its newest part.
 */

#include <stdlib.h>

#include "caches.h"

/* kbench gives the sizes in bytes when it compiles this. */
#define LINE_SHIFT	6
#define L1_LINES	(L1_BYTES >> LINE_SHIFT)
#define L2_LINES	(L2_BYTES >> LINE_SHIFT)
#define BUCKET_BITS	16

struct line {
	uint64_t tag;
	struct line *chain;	/* in its bucket, or among the unused */
	struct line *newer, *older;
	struct access latest;	/* while the line is dirty, the latest store */
	bool in_l1;
	bool dirty;		/* and so in no other CPU's cache */
};

struct cache {
	struct line ends;	/* of the ring: its older is the newest line */
	struct line *oldest_in_l1;	/* &ends while the L1 is empty */
	unsigned int l1_lines;
	struct line *unused;
	struct line *buckets[1 << BUCKET_BITS];
	struct line lines[L2_LINES];
};

static struct cache *caches[MAX_CPUS];
static unsigned int nr_cpus;

static struct cache *new_cache(unsigned int cpu)
{
	struct cache *cache = calloc(1, sizeof(*cache));
	int i;

	if (!cache)
		abort();
	cache->ends.newer = &cache->ends;
	cache->ends.older = &cache->ends;
	cache->oldest_in_l1 = &cache->ends;
	for (i = 0; i < L2_LINES; i++) {
		cache->lines[i].chain = cache->unused;
		cache->unused = &cache->lines[i];
	}
	if (cpu >= nr_cpus)
		nr_cpus = cpu + 1;
	caches[cpu] = cache;
	return cache;
}

/* The pointer to the line, or the NULL at the end of its bucket. */
static struct line **find(struct cache *cache, uint64_t tag)
{
	struct line **link = &cache->buckets[tag * 0x9e3779b97f4a7c15 >> (64 - BUCKET_BITS)];

	while (*link && (*link)->tag != tag)
		link = &(*link)->chain;
	return link;
}

static void leave_l1(struct cache *cache, struct line *line)
{
	if (cache->oldest_in_l1 == line)
		cache->oldest_in_l1 = line->newer;
	cache->l1_lines -= line->in_l1;
	line->in_l1 = false;
}

static void leave(struct cache *cache, struct line *line)
{
	leave_l1(cache, line);
	line->newer->older = line->older;
	line->older->newer = line->newer;
}

static void enter(struct cache *cache, struct line *line)
{
	if (cache->l1_lines == L1_LINES)
		leave_l1(cache, cache->oldest_in_l1);
	line->newer = &cache->ends;
	line->older = cache->ends.older;
	line->older->newer = line;
	cache->ends.older = line;
	line->in_l1 = true;
	if (!cache->l1_lines++)
		cache->oldest_in_l1 = line;
}

static void evict(struct cache *cache, struct line *line)
{
	leave(cache, line);
	*find(cache, line->tag) = line->chain;
	line->chain = cache->unused;
	cache->unused = line;
}

static struct line *fetch(struct cache *cache, uint64_t tag)
{
	struct line *line;

	if (!cache->unused)
		evict(cache, cache->ends.newer);
	line = cache->unused;
	cache->unused = line->chain;
	*line = (struct line){ .tag = tag };
	*find(cache, tag) = line;
	return line;
}

/* Returns NULL unless another CPU had to give the line up, or to share what it had written. */
static const struct access *take_from_others(unsigned int cpu, uint64_t tag, bool store)
{
	const struct access *rival = NULL;
	unsigned int other;

	for (other = 0; other < nr_cpus; other++) {
		struct line *line = caches[other] ? *find(caches[other], tag) : NULL;

		if (!line || other == cpu)
			continue;
		if (store || line->dirty)
			rival = &line->latest;
		line->dirty = false;
		if (store)
			evict(caches[other], line);
	}
	return rival;
}

static const struct access *touch(unsigned int cpu, uint64_t tag, const struct access *access,
				  int64_t counts[COUNTERS])
{
	struct cache *cache = caches[cpu] ?: new_cache(cpu);
	struct line *line = cache->ends.older;
	const struct access *rival = NULL;
	bool absent = false;

	if (line->tag != tag || !line->in_l1) {
		line = *find(cache, tag);
		absent = !line;
		counts[L2_MISSES] += absent;
		counts[L1_MISSES] += absent || !line->in_l1;
		if (absent)
			line = fetch(cache, tag);
		else
			leave(cache, line);
		enter(cache, line);
	}
	if (absent || (access->is_store && !line->dirty))
		rival = take_from_others(cpu, tag, access->is_store);
	counts[TRANSFERS] += !!rival;
	if (access->is_store || !line->dirty)
		line->latest = *access;
	line->dirty |= access->is_store;
	return rival;
}

const struct access *caches_access(unsigned int cpu, const struct access *access,
				   int64_t counts[COUNTERS])
{
	uint64_t tag, last = (access->address + access->size - 1) >> LINE_SHIFT;
	const struct access *rival = NULL;

	for (tag = access->address >> LINE_SHIFT; tag <= last; tag++)
		rival = touch(cpu, tag, access, counts) ?: rival;
	return rival;
}

void caches_clear(void)
{
	for (; nr_cpus; nr_cpus--) {
		free(caches[nr_cpus - 1]);
		caches[nr_cpus - 1] = NULL;
	}
}
