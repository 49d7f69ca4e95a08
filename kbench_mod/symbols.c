// SPDX-License-Identifier: GPL-2.0-only
/*
 * The "symbols" file, which names one address at a time. An emulator takes
 * seconds over the whole of /proc/kallsyms.
 */

#include <linux/debugfs.h>
#include <linux/kallsyms.h>
#include <linux/module.h>

#include "kbench.h"

/* The offset is the low half of an address: all the kernel's code shares the high half. */
static ssize_t symbols_read(struct file *file, char __user *buf, size_t size, loff_t *pos)
{
	char name[KSYM_SYMBOL_LEN];
	loff_t start = 0;
	int len;

	if (*pos < S32_MAX || *pos > U32_MAX)
		return 0;
	len = scnprintf(name, sizeof(name), "%pS", (void *)(long)(s32)*pos);
	*pos = 0;
	return simple_read_from_buffer(buf, size, &start, name, len);
}

static const struct file_operations symbols_fops = {
	.owner = THIS_MODULE,
	.read = symbols_read,
	.llseek = default_llseek,
};

void kb_symbols_create_file(struct dentry *dir)
{
	debugfs_create_file("symbols", 0400, dir, NULL, &symbols_fops);
}
