// SPDX-License-Identifier: GPL-2.0-only
/*
 * Lookups that take turns with a writer, which is a process on another CPU.
 * Its read of "turn" returns when it may make one change, and its next read hands
 * the turn back. The QEMU plugin then knows which cache lines that change took.
 */

#include <linux/debugfs.h>
#include <linux/module.h>
#include <linux/wait.h>

#include "run.h"

/* So that the writer has made each of its changes before any batch counts. */
#define WARM_TURNS	8

enum writer_state { ABSENT, WAITING, DUE, WRITING, DISMISSED };

static atomic_t state = ATOMIC_INIT(ABSENT);
static DECLARE_WAIT_QUEUE_HEAD(state_changed);

static bool is(enum writer_state wanted)
{
	return atomic_read(&state) == wanted;
}

static bool move(enum writer_state from, enum writer_state to)
{
	bool moved = atomic_cmpxchg(&state, from, to) == from;

	wake_up_all(&state_changed);
	return moved;
}

static int turn_open(struct inode *inode, struct file *file)
{
	return move(ABSENT, WAITING) ? nonseekable_open(inode, file) : -EBUSY;
}

static ssize_t turn_read(struct file *file, char __user *buf, size_t size, loff_t *pos)
{
	loff_t start = 0;

	kb_mark(KB_MARK_WRITTEN);
	move(WRITING, WAITING);
	if (wait_event_interruptible(state_changed, is(DUE) || is(DISMISSED)))
		return -ERESTARTSYS;
	if (!move(DUE, WRITING))
		return 0;
	kb_mark(KB_MARK_WRITE);
	return simple_read_from_buffer(buf, size, &start, "\n", 1);
}

static int turn_release(struct inode *inode, struct file *file)
{
	atomic_set(&state, ABSENT);
	wake_up_all(&state_changed);
	return 0;
}

static const struct file_operations turn_fops = {
	.owner = THIS_MODULE,
	.open = turn_open,
	.read = turn_read,
	.release = turn_release,
};

void kb_writer_create_file(struct dentry *dir)
{
	debugfs_create_file("turn", 0400, dir, NULL, &turn_fops);
}

static int let_writer_in(struct kb_run *run)
{
	if (move(WAITING, DUE) && wait_event_killable(state_changed, is(WAITING) || is(ABSENT)))
		return -EINTR;
	if (!is(WAITING))
		return kb_refuse(run, -ESRCH, "no writer waits: open turn anew, or clear writer");
	return 0;
}

int kb_sample_beside_writer(struct kb_run *run, struct kb_sampler *sampler)
{
	int err = kb_warm_up(sampler, run->settings->count);
	s64 unused_ticks;
	u32 turn, hits;

	for (turn = 0; turn < WARM_TURNS && !err; turn++)
		err = let_writer_in(run) ?: kb_next_batch(sampler, &hits, &unused_ticks);
	kb_mark_run(run, KB_MARK_COUNT);
	for (turn = 0; turn < run->settings->count && !err; turn++)
		err = let_writer_in(run) ?: kb_take_samples(sampler, 1);
	move(WAITING, DISMISSED);
	return err;
}
