// SPDX-License-Identifier: GPL-2.0-only
/* The life of a run's result, which open files may outlast. */

#include <linux/mm.h>
#include <linux/slab.h>

#include "kbench.h"

static void result_free(struct kref *ref)
{
	struct kb_result *result = container_of(ref, struct kb_result, ref);

	kvfree(result->samples);
	kvfree(result->sorted);
	kvfree(result->answers);
	kfree(result);
}

void kb_result_put(struct kb_result *result)
{
	if (result)
		kref_put(&result->ref, result_free);
}

/* Takes over the caller's reference. The caller holds kb_lock. */
void kb_result_publish(struct kb_family *family, struct kb_result *result)
{
	kb_result_put(family->last);
	family->last = result;
}
