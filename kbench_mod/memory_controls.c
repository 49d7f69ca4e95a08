// SPDX-License-Identifier: GPL-2.0-only
/*
 * Controls whose use of memory is known. One "lookup" of each is:
 *
 *   chase_*      64 dependent loads, each from the next cache line of a ring
 *   locks_16     16 atomic additions
 *   shared_line  one store, to a line that all the CPUs write
 *   own_line     one store, to a line that is this CPU's alone
 */

#include <linux/percpu.h>
#include <linux/sizes.h>

#include "clock.h"

#define LINE		64
#define CHASE_LOADS	64
#define LOCKS		16

/* This generator visits all of a power of two, in an order that no prefetcher follows. */
static void make_ring(u8 *memory, size_t size)
{
	size_t line, lines = size / LINE;

	for (line = 0; line < lines; line++)
		*(void **)(memory + line * LINE) = memory + (line * 1664525 + 1) % lines * LINE;
	((void **)memory)[1] = memory;	/* where the chase has got to */
}

static u64 time_chase(const struct kb_flow *flow, struct kb_batch *batch)
{
	void **place = (void **)batch->memory + 1, *next = *place;
	u32 left = batch->size * CHASE_LOADS;
	u64 ticks = kb_start();

	while (left--)
		next = READ_ONCE(*(void **)next);
	ticks = kb_stop() - ticks;
	*place = next;
	return ticks;
}

static u64 time_locks(const struct kb_flow *flow, struct kb_batch *batch)
{
	u32 *word = batch->memory, left = batch->size * LOCKS;
	u64 start = kb_start();

	while (left--)
		asm volatile("lock incl %0" : "+m"(*word));
	return kb_stop() - start;
}

static __always_inline u64 time_stores(u32 *word, u32 left)
{
	u64 start = kb_start();

	while (left--)
		WRITE_ONCE(*word, left);
	return kb_stop() - start;
}

static u64 time_shared_line(const struct kb_flow *flow, struct kb_batch *batch)
{
	return time_stores(batch->memory, batch->size);
}

static DEFINE_PER_CPU_ALIGNED(u32, own_word);

static u64 time_own_line(const struct kb_flow *flow, struct kb_batch *batch)
{
	return time_stores(this_cpu_ptr(&own_word), batch->size);
}

#define CONTROL(control, function, size, ...)					\
const struct kb_function kb_##control = {					\
	.name = #control, .level = KB_CONTROL, .time = function,		\
	.memory_size = size, __VA_ARGS__					\
}

CONTROL(chase_16k, time_chase, SZ_16K, .fill = make_ring);
CONTROL(chase_256k, time_chase, SZ_256K, .fill = make_ring);
CONTROL(chase_16m, time_chase, SZ_16M, .fill = make_ring);
CONTROL(locks_16, time_locks, LINE);
CONTROL(shared_line, time_shared_line, LINE);
CONTROL(own_line, time_own_line, 0);
