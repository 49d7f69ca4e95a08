/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * kbench includes this in front of drivers/char/random.c in each x86 kernel that it builds. The
 * kernel's random numbers then follow from RDRAND alone, which QEMU derives from a seed, and no
 * longer from when things happened. Such a kernel is for labs, and must not guard a secret.
 */

/* Before 6.2, a config could keep this file from using RDRAND, or from trusting it. */
#undef CONFIG_ARCH_RANDOM
#define CONFIG_ARCH_RANDOM	1
#undef CONFIG_RANDOM_TRUST_CPU
#define CONFIG_RANDOM_TRUST_CPU	1

#if __has_include(<crypto/blake2s.h>)
#include <crypto/blake2s.h>
#endif
#include <linux/hrtimer.h>	/* for ktime_get_real(), whose own header cannot come first in 5.10 */
#include <linux/moduleparam.h>
#include <linux/sched.h>
#include <linux/timex.h>
#include <linux/workqueue.h>
#if __has_include(<uapi/linux/sched/types.h>)
#include <uapi/linux/sched/types.h>
#endif

/*
 * With realtime_init=1, other threads run only while the first process sleeps. The fair scheduler
 * orders them by the nanosecond, so that a few more instructions would change the order of a
 * boot's allocations, and with it the state of the slabs from which every point starts.
 */
static bool realtime_init;
core_param(realtime_init, realtime_init, bool, 0);

static int __init make_init_realtime(void)
{
	struct sched_param lowest = { .sched_priority = 1 };

	return realtime_init ? sched_setscheduler_nocheck(current, SCHED_FIFO, &lowest) : 0;
}
early_initcall(make_init_realtime);

#undef pr_fmt
#undef random_get_entropy
#define random_get_entropy()	1UL
#define ktime_get_real()	((ktime_t)0)
/* The pool takes nothing in, so a new key does not depend on what the kernel did before. */
#define blake2s_update(pool, input, len)	((void)(input), (void)(len))
/* This one would draw a new key every minute. */
#define queue_delayed_work(queue, work, delay)	((void)(work), (void)(delay))
