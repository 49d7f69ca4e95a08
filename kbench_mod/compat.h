/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * What differs between kernels. Distributions backport, so everything here
 * tests for a feature and never for a version.
 */
#ifndef _KBENCH_COMPAT_H
#define _KBENCH_COMPAT_H

#include <linux/hrtimer.h>
#include <linux/slab.h>
#include <net/ip6_fib.h>
#include <net/ip_fib.h>
#include <net/ndisc.h>

#ifndef __x86_64__
#error "kbench reads the TSC, so it needs x86-64"
#endif

#ifdef CONFIG_UML
#define kb_kernel_tsc_khz()	0
#else
#include <asm/tsc.h>
#define kb_kernel_tsc_khz()	tsc_khz
#endif

/* kfree_rcu() gathers its objects for up to five seconds, unseen by rcu_barrier(). */
static inline void kb_await_frees(void)
{
#ifdef KB_HAVE_KVFREE_RCU_BARRIER
	kvfree_rcu_barrier();
#endif
	rcu_barrier();
}

static inline void kb_hrtimer_setup(struct hrtimer *timer,
				    enum hrtimer_restart (*function)(struct hrtimer *))
{
#ifdef KB_HAVE_HRTIMER_SETUP
	hrtimer_setup(timer, function, CLOCK_MONOTONIC, HRTIMER_MODE_REL_HARD);
#else
	hrtimer_init(timer, CLOCK_MONOTONIC, HRTIMER_MODE_REL_HARD);
	timer->function = function;
#endif
}

static inline struct fib6_node *kb_fib6_subtree(const struct fib6_node *node)
{
#ifdef CONFIG_IPV6_SUBTREES
	return rcu_dereference(node->subtree);
#else
	return NULL;
#endif
}

#if IS_ENABLED(CONFIG_IPV6)
static inline struct fib6_table *kb_fib6_table(struct net *net, u32 id)
{
#ifdef CONFIG_IPV6_MULTIPLE_TABLES
	return fib6_get_table(net, id);
#else
	return id == RT6_TABLE_MAIN ? net->ipv6.fib6_main_tbl : NULL;
#endif
}
#endif

#ifdef _IPV6_STUBS_H	/* which ndisc.h includes, where there is one */
#define kb_fib6_lookup	ipv6_stub->fib6_lookup
#elif IS_MODULE(CONFIG_NFT_FIB_IPV6)
#define kb_fib6_lookup	fib6_lookup
#endif

#endif /* _KBENCH_COMPAT_H */
