// SPDX-License-Identifier: GPL-2.0-only
/*
 * kbench times route lookups, in the network namespace of whoever reads
 * /sys/kernel/debug/kbench/ipv4/run or ipv6/run. docs/module.md lists the files.
 *
 * output.c has the files that start a run. measure.c leads it, and sampler.c calls the
 * function: alone, on several CPUs for readers.c, or between changes for writer.c.
 * packets.c forwards whole packets, which frames.c makes and links.c catches.
 *
 * Every open file pins the module, so rmmod fails during a run.
 */

#include <linux/debugfs.h>
#include <linux/module.h>

#include "clock.h"

DEFINE_MUTEX(kb_lock);	/* see kbench.h */

static struct dentry *root;

static struct dentry *add_family(struct kb_family *family)
{
	struct dentry *dir = debugfs_create_dir(family->name, root);

	kb_settings_reset(family);
	kb_settings_create_files(family, dir);
	kb_destinations_create_file(family, dir);
	kb_output_create_files(family, dir);
	kb_operations_create_files(dir);
	kb_namespaces_create_file(dir);
	kb_writer_create_file(dir);
	kb_lacks_create_file(dir);
	return dir;
}

static int __init kb_init(void)
{
	int err;

	kb_clock_probe();
	err = kb_link_register();
	if (err)
		return err;

	root = debugfs_create_dir(KBUILD_MODNAME, NULL);
	if (IS_ERR(root)) {
		kb_link_unregister();
		return PTR_ERR(root);
	}
	kb_ballast_create_file(root);
	kb_wire_create_file(root);
	add_family(&kb_ipv4);
	if (IS_ENABLED(CONFIG_IPV6))
		kb_ipv6_tree_create_files(add_family(&kb_ipv6));
	return 0;
}

static void __exit kb_exit(void)
{
	debugfs_remove_recursive(root);
	kb_link_unregister();
	kb_settings_reset(&kb_ipv4);
	if (IS_ENABLED(CONFIG_IPV6))
		kb_settings_reset(&kb_ipv6);
}

module_init(kb_init);
module_exit(kb_exit);

MODULE_DESCRIPTION("Benchmark of IPv4 and IPv6 route lookups");
MODULE_LICENSE("GPL");
