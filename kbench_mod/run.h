/* SPDX-License-Identifier: GPL-2.0-only */
/* A run in progress: measure.c leads it, sampler.c looks up, readers.c does so on many CPUs. */
#ifndef _KBENCH_RUN_H
#define _KBENCH_RUN_H

#include "kbench.h"
#include "marks.h"

/* Once samples are being taken, only @abort changes. */
struct kb_run {
	const struct kb_family *family;
	const struct kb_settings *settings;
	struct kb_flow flow;
	struct kb_traffic traffic;
	struct kb_list list;
	struct kb_result *result;
	struct kb_text *out;
	void *memory;	/* a control's own */
	u32 next;	/* where in the list the samples start, and then where they ended */
	bool continued;	/* the list is an earlier run's */
	u32 batch_size;
	s64 overhead_ticks;
	bool abort;
};

/* One thread's part in a run. */
struct kb_sampler {
	const struct kb_run *run;
	struct kb_flow flow;
	u32 next;	/* in the list */
	s64 *samples;
	u32 nr_samples;
	struct kb_total total;
	bool interrupted;	/* in the last batch */
	bool has_slept;	/* until a tick, which is enough for all the empty batches */
};

#define kb_refuse(run, code, format, ...) \
	(kb_printf((run)->out, "error=" format "\n", ##__VA_ARGS__), (code))

#define kb_mark_run(run, mark) do {						\
	if ((run)->settings->modelled)						\
		kb_mark(mark);							\
} while (0)

/* sampler.c */
int kb_sampler_init(struct kb_sampler *sampler, const struct kb_run *run);
void kb_sampler_free(struct kb_sampler *sampler);
int kb_refusal(struct kb_sampler *sampler, const char **reason);
int kb_answer(struct kb_sampler *sampler, const u8 *dst, struct kb_answer *answer);
int kb_time_batch(struct kb_sampler *sampler, struct kb_batch *batch, s64 *ticks);
int kb_next_batch(struct kb_sampler *sampler, u32 *hits, s64 *ticks);
int kb_warm_up(struct kb_sampler *sampler, u32 count);
int kb_take_samples(struct kb_sampler *sampler, u32 count);

/* packets.c */
int kb_packets_begin(struct kb_run *run);
void kb_packets_end(struct kb_run *run);

/* readers.c */
int kb_sample_in_parallel(struct kb_run *run);

/* sockets.c */
int kb_sockets_open(struct kb_flow *flow, const struct kb_function *function);
void kb_sockets_close(struct kb_flow *flow);

/* writer.c */
int kb_sample_beside_writer(struct kb_run *run, struct kb_sampler *sampler);

#endif /* _KBENCH_RUN_H */
