// SPDX-License-Identifier: GPL-2.0-only
/*
 * Calling a lookup function as forwarding does: in an RCU read section, with bottom
 * halves off. A call on a socket is made as a program's would be.
 */

#include <linux/kernel_stat.h>
#include <linux/sched/signal.h>
#include <linux/skbuff.h>

#include "clock.h"
#include "compat/clones.h"
#include "run.h"

#define UNTIMED_BATCH	64
#define PACKET_BYTES	64
/* Enough to fill the model's caches, at one new line for each. */
#define MODEL_WARM_UP	16384

static bool uses_sockets(const struct kb_sampler *sampler)
{
	return sampler->run->settings->function->level == KB_SOCKET;
}

/* After a failure too, the caller must call kb_sampler_free(). */
int kb_sampler_init(struct kb_sampler *sampler, const struct kb_run *run)
{
	struct sk_buff *packet;
	struct udphdr *udp;

	*sampler = (struct kb_sampler){ .run = run, .flow = run->flow, .next = run->next };
	if (run->settings->function->level < KB_INPUT)
		return 0;
	packet = alloc_skb(PACKET_BYTES, GFP_KERNEL);
	if (!packet)
		return -ENOMEM;
	packet->mark = run->flow.mark;
	skb_reset_network_header(packet);
	run->family->put_header(packet, &run->flow.src);
	skb_set_transport_header(packet, packet->len);
	udp = skb_put_zero(packet, KB_UDP_BYTES);
	udp->source = htons(KB_SOURCE_PORT);
	udp->dest = htons(KB_DISCARD_PORT);
	udp->len = htons(KB_UDP_BYTES);
	udp->check = CSUM_MANGLED_0;	/* IPv6 needs one, though no router reads it */
	sampler->flow.packet = packet;
	return uses_sockets(sampler) ? kb_sockets_open(&sampler->flow, run->settings->function) : 0;
}

void kb_sampler_free(struct kb_sampler *sampler)
{
	kb_sockets_close(&sampler->flow);
	consume_skb(sampler->flow.packet);
}

/* The link is found anew each time, since a reference would hold up its removal. */
static bool enter(struct kb_sampler *sampler)
	__acquires(RCU)
{
	struct kb_flow *flow = &sampler->flow;

	local_bh_disable();
	rcu_read_lock();
	if (flow->packet)
		flow->packet->dev = dev_get_by_index_rcu(flow->net, flow->iif);
	return !flow->packet || flow->packet->dev;
}

static int give_way(const struct kb_sampler *sampler)
{
	cond_resched();
	return fatal_signal_pending(current) || READ_ONCE(sampler->run->abort) ? -EINTR : 0;
}

static int leave(struct kb_sampler *sampler, bool entered)
	__releases(RCU)
{
	if (sampler->flow.packet)
		sampler->flow.packet->dev = NULL;
	rcu_read_unlock();
	local_bh_enable();
	return give_way(sampler) ?: entered ? 0 : -ENODEV;
}

int kb_refusal(struct kb_sampler *sampler, const char **reason)
{
	const struct kb_function *function = sampler->run->settings->function;
	bool entered = enter(sampler);

	*reason = entered && function->refusal ? function->refusal(&sampler->flow) : NULL;
	return leave(sampler, entered);
}

int kb_answer(struct kb_sampler *sampler, const u8 *dst, struct kb_answer *answer)
{
	const struct kb_function *function = sampler->run->settings->function;
	bool entered;

	if (uses_sockets(sampler)) {
		function->answer(&sampler->flow, dst, answer);
		return give_way(sampler);
	}
	entered = enter(sampler);
	if (entered)
		function->answer(&sampler->flow, dst, answer);
	return leave(sampler, entered);
}

/* Moves with a device's interrupt on this CPU, and with the tick, which may be no device's. */
static unsigned long interrupts(void)
{
	return kstat_cpu_irqs_sum(raw_smp_processor_id()) + jiffies;
}

static __always_inline void time_once(struct kb_sampler *sampler, struct kb_batch *batch,
				      s64 *ticks, bool masked)
{
	unsigned long flags = 0, before = interrupts();

	if (masked)
		local_irq_save(flags);
	*ticks = sampler->run->settings->function->time(&sampler->flow, batch);
	if (masked)
		local_irq_restore(flags);
	sampler->interrupted = !masked && interrupts() != before;
}

/* A call on a socket needs interrupts on. For the model, its batch starts just after a tick. */
static __always_inline int call_batch(struct kb_sampler *sampler, struct kb_batch *batch,
				      s64 *ticks)
{
	if (sampler->run->settings->modelled && (batch->size || !sampler->has_slept)) {
		schedule_timeout_uninterruptible(1);
		sampler->has_slept = true;
	}
	time_once(sampler, batch, ticks, false);
	return give_way(sampler);
}

/* "kbench profile" knows the timed samples by this function's frame. */
noinline int kb_time_batch(struct kb_sampler *sampler, struct kb_batch *batch, s64 *ticks)
{
	bool entered;

	batch->memory = sampler->run->memory;
	if (uses_sockets(sampler))
		return call_batch(sampler, batch, ticks);
	entered = enter(sampler);
	if (entered)
		time_once(sampler, batch, ticks, sampler->run->settings->modelled && KB_MAY_MASK);
	return leave(sampler, entered);
}

static int time_next(struct kb_sampler *sampler, u32 size, u32 *hits, s64 *ticks)
{
	const struct kb_run *run = sampler->run;
	struct kb_batch batch = {
		.dst = run->list.addrs + sampler->next * run->family->addr_len,
		.size = size,
		.hops = run->list.hops ? run->list.hops + sampler->next : NULL,
		.replies = run->list.replies ? run->list.replies + sampler->next : NULL,
		.dependent = run->settings->dependent,
	};
	int err = kb_time_batch(sampler, &batch, ticks);

	*hits = batch.hits;
	if (!run->list.len)
		return err;
	if (sampler->next + size >= run->list.len)
		kb_start_pass(run->family, run->flow.net, run->list.len);
	sampler->next = (sampler->next + size) % run->list.len;
	return err;
}

int kb_next_batch(struct kb_sampler *sampler, u32 *hits, s64 *ticks)
{
	return time_next(sampler, sampler->run->batch_size, hits, ticks);
}

static int pass_over(struct kb_sampler *sampler, u32 lookups)
{
	/* A long batch of calls would meet a tick, and that would change what they leave behind. */
	u32 most = uses_sockets(sampler) ? sampler->run->batch_size : UNTIMED_BATCH;
	u32 size, hits;
	int err = 0;
	s64 ticks;

	for (; lookups && !err; lookups -= size) {
		size = min(lookups, most);
		err = time_next(sampler, size, &hits, &ticks);
	}
	return err;
}

/* Leaves the caches as they would be after the @lookups that precede the next one. */
static int run_up(struct kb_sampler *sampler, u32 start, u32 lookups)
{
	u32 len = sampler->run->list.len ?: 1;

	sampler->next = (start + len - lookups % len) % len;
	return pass_over(sampler, lookups);
}

/*
 * The model's caches are small, so the end of a pass leaves them as the whole
 * would. A reader first uses its own share once, as IPv6 makes a dst for each CPU.
 */
static int warm_model(struct kb_sampler *sampler, u32 count)
{
	const struct kb_run *run = sampler->run;
	u32 start = sampler->next;
	int err = 0;

	if (run->settings->readers)
		err = pass_over(sampler, min(count * run->batch_size, run->list.len));
	return err ?: run_up(sampler, start, min_t(u32, count * run->batch_size, MODEL_WARM_UP));
}

/* Each pass ends where the @count samples will start: they begin with the coldest entries. */
int kb_warm_up(struct kb_sampler *sampler, u32 count)
{
	const struct kb_run *run = sampler->run;
	int err = 0;
	u32 pass;

	if (run->continued)
		return run_up(sampler, sampler->next, run->settings->rewarm);
	for (pass = 0; pass < run->settings->warmup && !err; pass++)
		err = pass_over(sampler, run->list.len);
	return err ?: run->settings->modelled ? warm_model(sampler, count) : 0;
}

/*
 * The longer a batch, the likelier an interrupt in it. One that lasts for much
 * of a tick counts all the same, or the slowest of paths would never show.
 */
static void keep(struct kb_sampler *sampler, s64 ticks, u32 size)
{
	s64 sample = kb_clock_figure(ticks - sampler->run->overhead_ticks, size);
	s64 long_batch = (s64)kb_clock.khz * MSEC_PER_SEC / HZ / 10;

	sampler->samples[sampler->nr_samples++] = sample;
	if (!sampler->interrupted || ticks > long_batch) {
		sampler->total.sum += sample;
		sampler->total.count++;
	}
}

int kb_take_samples(struct kb_sampler *sampler, u32 count)
{
	const struct kb_run *run = sampler->run;
	bool want_hits = run->settings->function->answer && !run->settings->time_misses;
	u32 hits, size = run->batch_size;
	s64 ticks;
	int err;

	while (count--) {
		err = kb_next_batch(sampler, &hits, &ticks);
		if (err)
			return err;
		/* If a route came or went since the answers, hits and misses would mix. */
		if (hits == (want_hits ? size : 0))
			keep(sampler, ticks, size);
	}
	return 0;
}
