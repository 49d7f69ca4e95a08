/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef KBENCH_CACHES_H
#define KBENCH_CACHES_H

#include <stdbool.h>
#include <stdint.h>

#define MAX_CPUS	256

/* The order of the counts in the plugin's output. */
enum counter {
	INSTRUCTIONS, ATOMICS, L1_MISSES, L2_MISSES, TRANSFERS,
	MISPREDICTIONS, FENCES, DIVISIONS, INDIRECT_CALLS, COUNTERS
};

void caches_clear(void);
void caches_access(unsigned int cpu, uint64_t address, unsigned int size, bool store,
		   int64_t counts[COUNTERS]);

#endif /* KBENCH_CACHES_H */
