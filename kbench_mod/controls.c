// SPDX-License-Identifier: GPL-2.0-only
/*
 * Controls: chains of dependent multiplications, whose cost is known. They go
 * through the same sampling as a lookup, and so test it. A chain's length
 * includes the two instructions of its loop.
 */

#include "clock.h"

static __always_inline u64 time_chain(struct kb_batch *batch, const int length)
{
	unsigned long value = 1;
	u32 left = batch->size;
	u64 start = kb_start();

	asm volatile("	test %1, %1\n"
		     "	jz 2f\n"
		     "1:	.rept %c2\n"
		     "	imul %0, %0\n"
		     "	.endr\n"
		     "	dec %1\n"
		     "	jnz 1b\n"
		     "2:\n"
		     : "+r"(value), "+r"(left) : "i"(length - 2) : "cc");
	return kb_stop() - start;
}

static u64 time_chain_256(const struct kb_flow *flow, struct kb_batch *batch)
{
	return time_chain(batch, 256);
}

static u64 time_chain_512(const struct kb_flow *flow, struct kb_batch *batch)
{
	return time_chain(batch, 512);
}

const struct kb_function kb_chain_256 = {
	.name = "chain_256",
	.level = KB_CONTROL,
	.time = time_chain_256,
};

const struct kb_function kb_chain_512 = {
	.name = "chain_512",
	.level = KB_CONTROL,
	.time = time_chain_512,
};
