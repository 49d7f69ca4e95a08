// SPDX-License-Identifier: GPL-2.0-only
/*
 * One run: look every destination up once, keep either the hits or the misses,
 * warm up, then time batches of them.
 */

#include <linux/log2.h>
#include <linux/mm.h>
#include <linux/nsproxy.h>
#include <linux/slab.h>
#include <linux/vmalloc.h>

#include "clock.h"
#include "compat/clones.h"
#include "run.h"

#define MIN_AUTO_BATCH	8
#define EMPTY_SAMPLES	1001

static int find_link(struct kb_run *run, const char *name, int *index)
{
	struct net_device *dev;

	if (!*name)
		return 0;
	dev = dev_get_by_name(run->flow.net, name);
	if (!dev)
		return kb_refuse(run, -ENODEV,
				 "no interface %s here: set iif and oif, or clear them", name);
	*index = dev->ifindex;
	dev_put(dev);
	return 0;
}

static int prepare_flow(struct kb_run *run)
{
	const struct kb_function *function = run->settings->function;
	bool receives = function->level == KB_SOCKET ? function->receives :
						       function->level >= KB_INPUT;

	/* The reader's own reference keeps its namespace alive. */
	run->flow.net = current->nsproxy->net_ns;
	run->flow.src = run->settings->src;
	run->flow.mark = run->settings->mark;
	run->flow.iif = run->flow.net->loopback_dev->ifindex;
#if IS_ENABLED(CONFIG_IPV6)
	if (run->family == &kb_ipv6 && !run->flow.net->ipv6.fib6_main_tbl)
		return kb_refuse(run, -EAFNOSUPPORT, "IPv6 is off: boot without ipv6.disable=1");
#endif
	if (function->level == KB_SOCKET && !function->receives &&
	    (*run->settings->iif || *run->settings->oif))
		return kb_refuse(run, -EINVAL, "%s() is bound to no link: clear iif and oif",
				 function->name);
	if (function->level == KB_OUTPUT && *run->settings->iif)
		return kb_refuse(run, -EINVAL, "%s() overwrites iif: clear it", function->name);
	if (receives && (!*run->settings->iif || *run->settings->oif))
		return kb_refuse(run, -EINVAL, "%s() is for a packet received: set iif, not oif",
				 function->name);
	return find_link(run, run->settings->iif, &run->flow.iif) ?:
	       find_link(run, run->settings->oif, &run->flow.oif);
}

/*
 * An unanswered packet must always go to one gateway. A firewall may balance the
 * packets of other flows as it likes.
 */
static int alloc_for_packets(struct kb_run *run)
{
	struct kb_list *list = &run->list;

	if (run->settings->function->level < KB_PACKET || run->settings->time_misses)
		return 0;
	if (run->settings->flows == KB_UNANSWERED) {
		list->hops = kb_alloc(list->len + KB_MAX_BATCH, sizeof(*list->hops));
		return list->hops ? 0 : -ENOMEM;
	}
	if (run->settings->flows == KB_REPLIES) {
		list->replies = kb_alloc(list->len + KB_MAX_BATCH, sizeof(*list->replies));
		return list->replies ? 0 : -ENOMEM;
	}
	return 0;
}

/* Repeats the head past the end, so that a batch never has to wrap. */
static void repeat_head(void *items, size_t size, u32 len)
{
	u32 i;

	for (i = 0; items && i < KB_MAX_BATCH; i++)
		memcpy(items + (len + i) * size, items + i % len * size, size);
}

static int refuse_no_hits(struct kb_run *run)
{
	if (run->settings->function->level == KB_SOCKET)
		return kb_refuse(run, -ENETUNREACH,
				 "no call got through: give this machine an address, and bring lo up");
	if (run->settings->function->level != KB_PACKET)
		return kb_refuse(run, -ENETUNREACH,
				 "no destination has a route: add one, or set dst_start and dst_end");
	if (run->settings->flows == KB_NEW)
		return kb_refuse(run, -ENETUNREACH,
				 "no packet left as the first of a tracked flow: add a rule that needs conntrack");
	return kb_refuse(run, -ENETUNREACH,
			 "no packet left by a link of type kbench: route some through one");
}

/* Records each destination's answer, and drops from the list those not to be timed. */
static int classify(struct kb_run *run, struct kb_sampler *sampler)
{
	u32 i, kept = 0, hits = 0, len = run->list.len, addr_len = run->family->addr_len;
	struct kb_answer *answers;
	struct kb_list *list = &run->list;
	int err;

	answers = kb_alloc(len, sizeof(*answers));
	if (!answers)
		return -ENOMEM;
	run->result->answers = answers;
	run->result->nr_answers = len;
	err = alloc_for_packets(run);

	for (i = 0; i < len && !err; i++) {
		const u8 *dst = list->addrs + i * addr_len;

		sampler->flow.reply = list->replies ? list->replies + kept : NULL;
		err = kb_answer(sampler, dst, &answers[i]);
		hits += answers[i].hit;
		if (answers[i].hit == run->settings->time_misses)
			continue;
		if (list->hops)
			list->hops[kept] = kb_hop(answers[i].gateway);
		memmove(list->addrs + kept++ * addr_len, dst, addr_len);
	}
	if (err)
		return err;

	kb_printf(run->out, "hits=%u\nmisses=%u\ntimed=%s\n", hits, len - hits,
		  run->settings->time_misses ? "misses" : "hits");
	if (!kept && run->settings->time_misses)
		return kb_refuse(run, -ENODATA, "every destination has a route: clear time_misses");
	if (!kept)
		return refuse_no_hits(run);

	repeat_head(list->addrs, addr_len, kept);
	repeat_head(list->hops, sizeof(*list->hops), kept);
	repeat_head(list->replies, sizeof(*list->replies), kept);
	list->len = kept;
	kb_start_pass(run->family, run->flow.net, kept);
	return 0;
}

static int prepare_destinations(struct kb_run *run, struct kb_sampler *sampler)
{
	const char *reason;
	int err;

	err = kb_refusal(sampler, &reason);
	if (err)
		return err;
	if (reason)
		return kb_refuse(run, -EINVAL, "%s", reason);
	if (run->continued)
		return 0;
	if (run->settings->list_error == -ENOMEM)
		return kb_refuse(run, -ENOMEM,
				 "the last upload to destinations did not fit in memory: send fewer");
	if (run->settings->list_error)
		return kb_refuse(run, -EINVAL, "the last upload to destinations failed: redo it");
	err = kb_destinations(run->family, &run->list);
	if (err == -ERANGE)
		return kb_refuse(run, err, "dst_start is above dst_end: swap them");
	if (err)
		return err;
	kb_printf(run->out, "destinations=%s\n", run->settings->list.len ? "list" : "range");
	return classify(run, sampler);
}

/* The same function with no lookup to do: the fences, the TSC reads and the loop's entry. */
static int measure_overhead(struct kb_run *run, struct kb_sampler *sampler)
{
	s64 *ticks = kmalloc_array(EMPTY_SAMPLES, sizeof(*ticks), GFP_KERNEL);
	struct kb_batch empty = { .dst = run->list.addrs, .dependent = run->settings->dependent };
	int err = 0;
	u32 i;

	if (!ticks)
		return -ENOMEM;
	for (i = 0; i < EMPTY_SAMPLES && !err; i++)
		err = kb_time_batch(sampler, &empty, &ticks[i]);
	if (!err) {
		kb_sort(ticks, EMPTY_SAMPLES);
		run->overhead_ticks = kb_percentile(ticks, EMPTY_SAMPLES, 50);
	}
	kfree(ticks);
	return err;
}

static int sample_alone(struct kb_run *run, struct kb_sampler *sampler)
{
	int err = kb_warm_up(sampler, run->settings->count);

	kb_mark_run(run, KB_MARK_COUNT);
	return err ?: kb_take_samples(sampler, run->settings->count);
}

static int take_samples(struct kb_run *run, struct kb_sampler *sampler)
{
	struct kb_result *result = run->result;
	u32 count = run->settings->count;
	int err;

	/* Zeroed, so that no page is first touched between two samples. */
	result->samples = kb_alloc(count, sizeof(s64));
	result->sorted = kb_alloc(count, sizeof(s64));
	if (!result->samples || !result->sorted)
		return -ENOMEM;

	kb_mark_run(run, KB_MARK_WARM);
	if (run->settings->readers) {
		err = kb_sample_in_parallel(run);
	} else {
		sampler->samples = result->samples;
		if (run->settings->writer)
			err = kb_sample_beside_writer(run, sampler);
		else
			err = sample_alone(run, sampler);
		result->nr_samples = sampler->nr_samples;
		result->total = sampler->total;
		run->next = sampler->next;
	}
	if (err)
		return err;
	if (!result->nr_samples)
		return kb_refuse(run, -ESTALE, "the routes changed during the run: run it again");
	return 0;
}

static int prepare_memory(struct kb_run *run)
{
	const struct kb_function *function = run->settings->function;

	if (!function->memory_size)
		return 0;
	run->memory = vzalloc(function->memory_size);
	if (!run->memory)
		return -ENOMEM;
	if (function->fill)
		function->fill(run->memory, function->memory_size);
	return 0;
}

static int print_figures(struct kb_run *run)
{
	u32 samples = run->result->nr_samples;
	char buf[KB_FIGURE_LEN];

	memcpy(run->result->sorted, run->result->samples, samples * sizeof(s64));
	kb_sort(run->result->sorted, samples);
	kb_printf(run->out, "unit=%s\nbatch=%u\nsamples=%u\ndiscarded=%u\n", kb_clock.unit,
		  run->batch_size, samples, run->settings->count - samples);
	kb_printf(run->out, "overhead=%s\n",
		  kb_figure(buf, kb_clock_figure(run->overhead_ticks, 1)));
	kb_printf(run->out, "resolution=%s\n",
		  kb_figure(buf, kb_clock_figure(kb_clock.step_ticks, run->batch_size)));
	kb_printf(run->out, "tsc_khz=%u\ntsc_step=%u\n", kb_clock.khz, kb_clock.step_ticks);
	return kb_stats_print(run->result, run->out);
}

/*
 * As many lookups as the TSC's step has ticks, so that one step is at most a
 * tick for each lookup. It depends on the machine and not on the table, which
 * keeps the medians and MADs of different runs comparable.
 */
static u32 auto_batch(void)
{
	return clamp_t(u32, roundup_pow_of_two(kb_clock.step_ticks), MIN_AUTO_BATCH, KB_MAX_BATCH);
}

static int sample(struct kb_run *run)
{
	struct kb_sampler sampler;
	int err;

	err = kb_sampler_init(&sampler, run);
	if (err) {
		kb_sampler_free(&sampler);
		return err;
	}
	if (run->settings->function->answer)
		err = prepare_destinations(run, &sampler);
	else
		err = prepare_memory(run);
	kb_mark_run(run, KB_MARK_BEGIN);
	err = err ?: measure_overhead(run, &sampler) ?: take_samples(run, &sampler);
	kb_mark_run(run, KB_MARK_END);
	kb_sampler_free(&sampler);
	if (err == -ENODEV)
		return kb_refuse(run, err, "iif went away during the run: run it again");
	return err ?: print_figures(run);
}

static int measure(struct kb_run *run)
{
	bool sends = run->settings->function->level >= KB_PACKET;
	int err;

	kb_printf(run->out, "function=%s\n", run->settings->function->name);
	if (!kb_clock.unit)
		return kb_refuse(run, -EOPNOTSUPP,
				 "the CPU is emulated, so no time is real: use KVM or -icount shift=0");
	if (run->settings->readers && run->settings->writer)
		return kb_refuse(run, -EINVAL, "a writer has a single reader: clear readers");
	err = prepare_flow(run) ?: sends ? kb_packets_begin(run) : 0;
	if (err)
		return err;
	err = sample(run);
	if (sends)
		kb_packets_end(run);
	return err;
}

/* The settings are copied, all but their list, so that several series can take turns. */
static void keep_series(struct kb_series *series, const struct kb_run *run)
{
	if (!series->started) {
		series->settings = *run->settings;
		series->settings.list = (struct kb_list){};
		series->timed = run->list;
		series->started = true;
	}
	series->next = run->next;
}

/*
 * The caller holds kb_lock. A failed run leaves no result, so that none can pass
 * for its own. @series may be NULL.
 */
int kb_measure(struct kb_family *family, struct kb_series *series, struct kb_text *out)
{
	struct kb_run run = { .family = family, .settings = &family->settings, .out = out };
	int err;

	kb_destinations_adopt(family);
	if (series && series->started) {
		run.continued = true;
		run.settings = &series->settings;
		run.list = series->timed;
		run.next = series->next;
	}
	run.batch_size = run.settings->batch ?: auto_batch();

	kb_result_publish(family, NULL);
	run.result = kcalloc(1, sizeof(*run.result), GFP_KERNEL);
	if (!run.result)
		return -ENOMEM;
	kref_init(&run.result->ref);

	err = measure(&run);
	if (err == -ENOMEM && !strstr(out->buf, "error="))
		kb_printf(out, "error=out of memory: lower count, or send fewer destinations\n");
	if (series && !err)
		keep_series(series, &run);
	else if (!run.continued)
		kb_list_free(&run.list);
	vfree(run.memory);
	if (err)
		kb_result_put(run.result);
	else
		kb_result_publish(family, run.result);
	return err;
}
