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

#define NO_DISPLACEMENT	INT32_MIN

struct access {
	uint64_t code, address;	/* of the instruction, and of its data */
	int32_t displacement;	/* that the instruction adds to a pointer */
	uint16_t size, is_store;
};

void caches_clear(void);

/*
 * If it takes a line from another CPU, it returns what that CPU last did to the line.
 * That holds until the next call.
 */
const struct access *caches_access(unsigned int cpu, const struct access *access,
				   int64_t counts[COUNTERS]);

#endif /* KBENCH_CACHES_H */
