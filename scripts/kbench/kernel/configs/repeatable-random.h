/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * kbench includes this in front of drivers/char/random.c in each x86 kernel that it builds. The
 * kernel's random numbers then follow from RDRAND alone, which QEMU derives from a seed, and no
 * longer from when things happened. Such a kernel is for labs, and must not guard a secret.
 */

#if __has_include(<crypto/blake2s.h>)
#include <crypto/blake2s.h>
#endif
#include <linux/timekeeping.h>
#include <linux/timex.h>
#include <linux/workqueue.h>

#undef pr_fmt
#undef random_get_entropy
#define random_get_entropy()	1UL
#define ktime_get_real()	((ktime_t)0)
/* The pool takes nothing in, so a new key does not depend on what the kernel did before. */
#define blake2s_update(pool, input, len)	((void)(input), (void)(len))
/* This one would draw a new key every minute. */
#define queue_delayed_work(queue, work, delay)	((void)(work), (void)(delay))
