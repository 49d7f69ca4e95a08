// SPDX-License-Identifier: GPL-2.0-only
/*
 * The addresses that a run's instructions touch, from which kbench names their data.
 * It keeps the first accesses of a run, and each that takes a line from another CPU.
 */

#include <string.h>

#include "touches.h"

#define SAMPLED		8192
#define SLOT_BITS	16
#define MOST_TOUCHES	32768	/* half of the slots */

/* instruments/touches.py reads this. */
struct touch {
	struct access access, rival;
	uint64_t transfers;
};

static struct touch touches[MOST_TOUCHES];
static struct touch *slots[1 << SLOT_BITS];
static uint64_t nr_touches, nr_accesses;

static bool same(const struct access *one, const struct access *other)
{
	return one->code == other->code && one->address == other->address;
}

void touches_note(const struct access *access, const struct access *rival)
{
	static const struct access none;
	const struct access *other = rival ?: &none;
	uint64_t slot;

	if (!rival && nr_accesses++ >= SAMPLED)
		return;
	slot = (access->code * 31 + access->address) * 0x9e3779b97f4a7c15 >> (64 - SLOT_BITS);
	while (slots[slot] &&
	       !(same(&slots[slot]->access, access) && same(&slots[slot]->rival, other)))
		slot = (slot + 1) % (1 << SLOT_BITS);
	if (!slots[slot]) {
		if (nr_touches == MOST_TOUCHES)
			return;
		slots[slot] = &touches[nr_touches++];
		*slots[slot] = (struct touch){ .access = *access, .rival = *other };
	}
	slots[slot]->transfers += !!rival;
}

/* Their number, and then each of them. */
void touches_write_and_clear(FILE *out)
{
	fwrite(&nr_touches, sizeof(nr_touches), 1, out);
	fwrite(touches, sizeof(*touches), nr_touches, out);
	memset(slots, 0, sizeof(slots));
	nr_touches = 0;
	nr_accesses = 0;
}
