// SPDX-License-Identifier: GPL-2.0-only
/* Statistics in fixed point, defined as numpy defines them. */

#include <linux/mm.h>
#include <linux/slab.h>
#include <linux/sort.h>

#include "kbench.h"

const char *kb_figure(char buf[KB_FIGURE_LEN], s64 value)
{
	u64 size = abs(value);
	int len = scnprintf(buf, KB_FIGURE_LEN, "%s%llu.%05llu", value < 0 ? "-" : "",
			    size / KB_ONE, size % KB_ONE);

	while (buf[len - 1] == '0' && buf[len - 2] != '.')
		buf[--len] = '\0';
	return buf;
}

static int compare(const void *a, const void *b)
{
	s64 left = *(const s64 *)a, right = *(const s64 *)b;

	return (left > right) - (left < right);
}

void kb_sort(s64 *values, u32 n)
{
	sort(values, n, sizeof(*values), compare, NULL);
	cond_resched();
}

/* Interpolates between the two nearest ranks. */
static s64 quantile(const s64 *sorted, u32 n, u32 per_mille)
{
	u32 rank = (n - 1) * per_mille / 1000, rest = (n - 1) * per_mille % 1000;

	if (!rest)
		return sorted[rank];
	return sorted[rank] + (sorted[rank + 1] - sorted[rank]) * rest / 1000;
}

s64 kb_percentile(const s64 *sorted, u32 n, u32 percent)
{
	return quantile(sorted, n, 10 * percent);
}

/* If an interrupt fell into every sample, none can be left out. */
static s64 mean(const struct kb_result *result)
{
	struct kb_total total = result->total;

	if (!total.count)
		while (total.count < result->nr_samples)
			total.sum += result->samples[total.count++];
	return DIV_ROUND_CLOSEST(total.sum, (s64)total.count);
}

int kb_stats_print(const struct kb_result *result, struct kb_text *out)
{
	static const u32 percents[] = { 1, 5, 25, 75, 95, 99 };
	const s64 *sorted = result->sorted;
	u32 i, n = result->nr_samples;
	s64 median, *deviations;
	char buf[KB_FIGURE_LEN];

	deviations = kvmalloc_array(n, sizeof(*deviations), GFP_KERNEL | __GFP_NOWARN);
	if (!deviations)
		return -ENOMEM;
	median = kb_percentile(sorted, n, 50);
	for (i = 0; i < n; i++)
		deviations[i] = abs(sorted[i] - median);
	kb_sort(deviations, n);

	kb_printf(out, "median=%s\n", kb_figure(buf, median));
	kb_printf(out, "mad=%s\n", kb_figure(buf, kb_percentile(deviations, n, 50)));
	kb_printf(out, "mean=%s\n", kb_figure(buf, mean(result)));
	kb_printf(out, "interrupted=%u\n", n - result->total.count);
	kb_printf(out, "min=%s\n", kb_figure(buf, sorted[0]));
	for (i = 0; i < ARRAY_SIZE(percents); i++)
		kb_printf(out, "p%u=%s\n", percents[i],
			  kb_figure(buf, kb_percentile(sorted, n, percents[i])));
	kb_printf(out, "p999=%s\n", kb_figure(buf, quantile(sorted, n, 999)));
	kb_printf(out, "max=%s\n", kb_figure(buf, sorted[n - 1]));
	kvfree(deviations);
	return 0;
}
