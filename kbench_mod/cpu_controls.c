// SPDX-License-Identifier: GPL-2.0-only
/*
 * Controls for the costs that a count of instructions hides. One "lookup" of
 * each is:
 *
 *   loop_*        a loop of that many rounds, whose end a predictor may foresee
 *   fences_16     16 lfence instructions
 *   divisions_16  16 divisions
 *   indirect_16   16 calls through a pointer, by whatever means the kernel makes them
 */

#include "clock.h"

#define REPEATS	16

static __always_inline u64 time_loops(u32 left, const u32 rounds)
{
	u64 start = kb_start();
	u32 round;

	while (left--) {
		round = rounds;
		asm volatile("1: dec %0; jnz 1b" : "+r"(round) : : "cc");
	}
	return kb_stop() - start;
}

static u64 time_loop_8(const struct kb_flow *flow, struct kb_batch *batch)
{
	return time_loops(batch->size, 8);
}

static u64 time_loop_64(const struct kb_flow *flow, struct kb_batch *batch)
{
	return time_loops(batch->size, 64);
}

static u64 time_fences_16(const struct kb_flow *flow, struct kb_batch *batch)
{
	u32 left = batch->size * REPEATS;
	u64 start = kb_start();

	while (left--)
		asm volatile("lfence");
	return kb_stop() - start;
}

static u64 time_divisions_16(const struct kb_flow *flow, struct kb_batch *batch)
{
	u32 left = batch->size * REPEATS, low = 1, high = 0;
	u64 start = kb_start();

	while (left--)
		asm volatile("divl %2" : "+a"(low), "+d"(high) : "r"(3) : "cc");
	return kb_stop() - start;
}

static void nothing(void)
{
}

static u64 time_indirect_16(const struct kb_flow *flow, struct kb_batch *batch)
{
	u32 left = batch->size * REPEATS;
	void (*callee)(void) = nothing;
	u64 start;

	/* The compiler must not know where the pointer leads. */
	asm("" : "+r"(callee));
	start = kb_start();
	while (left--)
		callee();
	return kb_stop() - start;
}

#define CONTROL(control)							\
const struct kb_function kb_##control = {					\
	.name = #control, .level = KB_CONTROL, .time = time_##control,		\
}

CONTROL(loop_8);
CONTROL(loop_64);
CONTROL(fences_16);
CONTROL(divisions_16);
CONTROL(indirect_16);
