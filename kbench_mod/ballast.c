// SPDX-License-Identifier: GPL-2.0-only
/*
 * The "ballast" file, which holds a random amount of memory while it is open.
 *
 * Some allocation must pay for each new slab, and for each refill of a CPU's list of
 * pages. Which one does depends on all that the kernel has allocated since it booted,
 * and two kernels may differ in that by an object. Ballast makes it depend on the seed
 * as well, so that a second seed tells such luck from the cost of a patch.
 */

#include <linux/debugfs.h>
#include <linux/gfp.h>
#include <linux/module.h>
#include <linux/random.h>
#include <linux/slab.h>

#include "kbench.h"

#define ORDERS		(PAGE_ALLOC_COSTLY_ORDER + 1)	/* that a CPU keeps lists of */
#define PAGES_IN_REFILL	256
#define LARGEST_SLAB	(PAGE_SIZE << PAGE_ALLOC_COSTLY_ORDER)
#define MOST_IN_SLAB	512

struct block {
	struct block *next;
};

struct ballast {
	struct block *objects;
	struct block *pages[ORDERS];
};

static const unsigned int kmalloc_sizes[] = {
	8, 16, 32, 64, 96, 128, 192, 256, 512, 1024, 2048, 4096, 8192,
};

static unsigned int random_below(unsigned int limit)
{
	u32 number;

	get_random_bytes(&number, sizeof(number));
	return number % limit;
}

/* Any amount will do, so a failed allocation is no error. */
static void hold(struct block **list, struct block *block)
{
	if (!block)
		return;
	block->next = *list;
	*list = block;
}

static int ballast_open(struct inode *inode, struct file *file)
{
	struct ballast *ballast = kcalloc(1, sizeof(*ballast), GFP_KERNEL);
	unsigned int i, order, count;

	if (!ballast)
		return -ENOMEM;
	for (i = 0; i < ARRAY_SIZE(kmalloc_sizes); i++) {
		count = random_below(min_t(unsigned int, LARGEST_SLAB / kmalloc_sizes[i],
					   MOST_IN_SLAB));
		while (count--)
			hold(&ballast->objects, kmalloc(kmalloc_sizes[i], GFP_KERNEL));
	}
	for (order = 0; order < ORDERS; order++) {
		count = random_below(PAGES_IN_REFILL >> order);
		while (count--)
			hold(&ballast->pages[order], (void *)__get_free_pages(GFP_KERNEL, order));
	}
	file->private_data = ballast;
	return 0;
}

static int ballast_release(struct inode *inode, struct file *file)
{
	struct ballast *ballast = file->private_data;
	struct block *block, *next;
	unsigned int order;

	for (block = ballast->objects; block; block = next) {
		next = block->next;
		kfree(block);
	}
	for (order = 0; order < ORDERS; order++) {
		for (block = ballast->pages[order]; block; block = next) {
			next = block->next;
			free_pages((unsigned long)block, order);
		}
	}
	kfree(ballast);
	return 0;
}

static const struct file_operations ballast_fops = {
	.owner = THIS_MODULE,
	.open = ballast_open,
	.release = ballast_release,
};

void kb_ballast_create_file(struct dentry *dir)
{
	debugfs_create_file("ballast", 0400, dir, NULL, &ballast_fops);
}
