// SPDX-License-Identifier: GPL-2.0-only
/* The files that help to measure an operation on the table: operation and rtnl. */

#include <linux/debugfs.h>
#include <linux/module.h>
#include <linux/rtnetlink.h>
#include <linux/sched.h>

#include "kbench.h"
#include "marks.h"

#define SAMPLE_GAP	ns_to_ktime(NSEC_PER_MSEC)
#define WHEEL_JIFFIES	64

/* The kernel does not export its mutex. With interrupts off, nothing else reads a variable. */
static noinline void point_at_rtnl(void)
{
	unsigned long flags;

	local_irq_save(flags);
	kb_mark(KB_MARK_RTNL);
	rtnl_is_locked();
	local_irq_restore(flags);
}

/*
 * The timer wheel rounds a timer of some seconds up to a multiple of 64 jiffies. So that
 * it falls at the same moment of an operation in every lab, all start at such a multiple.
 */
static void await_whole_turn(void)
{
	unsigned long turn = jiffies / WHEEL_JIFFIES;

	while (jiffies / WHEEL_JIFFIES == turn)
		schedule_timeout_uninterruptible(1);
}

static ssize_t operation_write(struct file *file, const char __user *buf, size_t size, loff_t *pos)
{
	bool open;
	int err;

	err = kstrtobool_from_user(buf, size, &open);
	if (err)
		return err;
	if (open) {
		await_whole_turn();
		kb_mark(KB_MARK_OPEN);
		point_at_rtnl();
	} else {
		kb_mark(KB_MARK_CLOSE);
	}
	return size;
}

static const struct file_operations operation_fops = {
	.owner = THIS_MODULE,
	.write = operation_write,
};

struct rtnl_watch {
	struct hrtimer timer;
	unsigned long samples, held;
};

/* In a hard interrupt, since IPv6 walks its tree with bottom halves off. */
static enum hrtimer_restart rtnl_sample(struct hrtimer *timer)
{
	struct rtnl_watch *watch = container_of(timer, struct rtnl_watch, timer);

	WRITE_ONCE(watch->samples, watch->samples + 1);
	WRITE_ONCE(watch->held, watch->held + !!rtnl_is_locked());
	hrtimer_forward_now(timer, SAMPLE_GAP);
	return HRTIMER_RESTART;
}

static int rtnl_open(struct inode *inode, struct file *file)
{
	struct rtnl_watch *watch = kcalloc(1, sizeof(*watch), GFP_KERNEL);

	if (!watch)
		return -ENOMEM;
	file->private_data = watch;
	kb_hrtimer_setup(&watch->timer, rtnl_sample);
	hrtimer_start(&watch->timer, SAMPLE_GAP, HRTIMER_MODE_REL_HARD);
	return 0;
}

static ssize_t rtnl_read(struct file *file, char __user *buf, size_t size, loff_t *pos)
{
	struct rtnl_watch *watch = file->private_data;
	char text[64];
	int len;

	len = scnprintf(text, sizeof(text), "samples=%lu\nheld=%lu\n", READ_ONCE(watch->samples),
			READ_ONCE(watch->held));
	return simple_read_from_buffer(buf, size, pos, text, len);
}

static int rtnl_release(struct inode *inode, struct file *file)
{
	struct rtnl_watch *watch = file->private_data;

	hrtimer_cancel(&watch->timer);
	kfree(watch);
	return 0;
}

static const struct file_operations rtnl_fops = {
	.owner = THIS_MODULE,
	.open = rtnl_open,
	.read = rtnl_read,
	.release = rtnl_release,
};

void kb_operations_create_files(struct dentry *dir)
{
	debugfs_create_file("operation", 0200, dir, NULL, &operation_fops);
	debugfs_create_file("rtnl", 0400, dir, NULL, &rtnl_fops);
}
