// SPDX-License-Identifier: GPL-2.0-only
/* The files that hold one setting each. A refused value leaves the old one in place. */

#include <linux/debugfs.h>
#include <linux/module.h>
#include <linux/nsproxy.h>
#include <linux/rtnetlink.h>
#include <linux/uaccess.h>

#include "compat/clones.h"
#include "kbench.h"

enum kind { NUMBER, ADDRESS, RANGE_END, LINK, FUNCTION, FLOWS };

static const char *const flow_names[] = {
	[KB_UNANSWERED] = "unanswered", [KB_ESTABLISHED] = "established",
	[KB_REPLIES] = "replies", [KB_NEW] = "new",
};

struct setting {
	const char *name;
	enum kind kind;
	size_t offset;
	u32 min, max;
};

#define SETTING(field, ...) \
	{ .name = #field, .offset = offsetof(struct kb_settings, field), __VA_ARGS__ }

static const struct setting settings[] = {
	SETTING(count, .kind = NUMBER, .min = 1, .max = KB_MAX_COUNT),
	SETTING(warmup, .kind = NUMBER, .max = KB_MAX_WARMUP),
	SETTING(rewarm, .kind = NUMBER, .max = KB_MAX_DESTINATIONS),
	SETTING(batch, .kind = NUMBER, .max = KB_MAX_BATCH),
	SETTING(mark, .kind = NUMBER, .max = U32_MAX),
	SETTING(dependent, .kind = NUMBER, .max = 1),
	SETTING(time_misses, .kind = NUMBER, .max = 1),
	SETTING(readers, .kind = NUMBER, .max = KB_MAX_READERS),
	SETTING(writer, .kind = NUMBER, .max = 1),
	SETTING(modelled, .kind = NUMBER, .max = 1),
	SETTING(table, .kind = NUMBER, .min = 1, .max = U32_MAX),
	SETTING(src, .kind = ADDRESS),
	SETTING(src_count, .kind = NUMBER, .min = 1, .max = KB_MAX_SOURCES),
	SETTING(flows, .kind = FLOWS),
	SETTING(dst_start, .kind = RANGE_END),
	SETTING(dst_end, .kind = RANGE_END),
	SETTING(iif, .kind = LINK),
	SETTING(oif, .kind = LINK),
	SETTING(function, .kind = FUNCTION),
};

/* What one file stands for. */
static struct binding {
	struct kb_family *family;
	const struct setting *setting;
	void *value;
} bindings[2 * ARRAY_SIZE(settings)];

static unsigned int nr_bindings;

/* Also frees what the family holds. The caller holds kb_lock. */
void kb_settings_reset(struct kb_family *family)
{
	kb_destinations_forget(family);
	kb_result_publish(family, NULL);
	family->settings = (struct kb_settings){
		.function = family->functions[0],
		.count = 100000,
		.warmup = 1,
		.table = RT_TABLE_MAIN,
		.src_count = 1,
		.dst_start = family->default_start,
		.dst_end = family->default_end,
	};
}

static int store_number(const struct binding *binding, const char *text)
{
	u32 number;

	/* Decimal or 0x: a leading zero must not turn a count into octal. */
	if (kstrtou32(text, strncasecmp(text, "0x", 2) ? 10 : 16, &number))
		return -EINVAL;
	if (number < binding->setting->min || number > binding->setting->max)
		return -ERANGE;
	*(u32 *)binding->value = number;
	return 0;
}

static int store_function(struct kb_family *family, const char *text)
{
	const struct kb_function *const *function;

	for (function = family->functions; *function; function++) {
		if (strcasecmp((*function)->name, text))
			continue;
		if ((*function)->unavailable)
			return -EOPNOTSUPP;
		family->settings.function = *function;
		return 0;
	}
	return -EINVAL;
}

static int store_flows(struct kb_family *family, const char *text)
{
	size_t i;

	for (i = 0; i < ARRAY_SIZE(flow_names); i++) {
		if (!strcasecmp(flow_names[i], text)) {
			family->settings.flows = i;
			return 0;
		}
	}
	return -EINVAL;
}

static int store(const struct binding *binding, const char *text)
{
	union kb_addr addr = {};

	switch (binding->setting->kind) {
	case NUMBER:
		return store_number(binding, text);
	case FUNCTION:
		return store_function(binding->family, text);
	case FLOWS:
		return store_flows(binding->family, text);
	case LINK:
		if (*text && !dev_valid_name(text))
			return -EINVAL;
		return strscpy(binding->value, text, IFNAMSIZ) < 0 ? -EINVAL : 0;
	default:
		if (!kb_addr_parse(binding->family, text, &addr))
			return -EINVAL;
		*(union kb_addr *)binding->value = addr;
		if (binding->setting->kind == RANGE_END)
			kb_destinations_forget(binding->family);
		return 0;
	}
}

static ssize_t setting_write(struct file *file, const char __user *buf, size_t size, loff_t *pos)
{
	char text[64] = {};
	int err;

	if (size >= sizeof(text))
		return -EINVAL;
	if (copy_from_user(text, buf, size))
		return -EFAULT;
	if (mutex_lock_killable(&kb_lock))
		return -EINTR;
	err = store(file_inode(file)->i_private, strim(text));
	mutex_unlock(&kb_lock);
	return err ?: (ssize_t)size;
}

static int setting_show(struct seq_file *seq, void *unused)
{
	const struct binding *binding = seq->private;

	if (mutex_lock_killable(&kb_lock))
		return -EINTR;
	switch (binding->setting->kind) {
	case NUMBER:
		seq_printf(seq, "%u\n", *(u32 *)binding->value);
		break;
	case FUNCTION:
		seq_printf(seq, "%s\n", binding->family->settings.function->name);
		break;
	case FLOWS:
		seq_printf(seq, "%s\n", flow_names[binding->family->settings.flows]);
		break;
	case LINK:
		seq_printf(seq, "%s\n", (char *)binding->value);
		break;
	default:
		if (binding->family->addr_len == sizeof(__be32))
			seq_printf(seq, "%pI4\n", binding->value);
		else
			seq_printf(seq, "%pI6c\n", binding->value);
	}
	mutex_unlock(&kb_lock);
	return 0;
}

static int setting_open(struct inode *inode, struct file *file)
{
	return single_open(file, setting_show, inode->i_private);
}

static const struct file_operations setting_fops = {
	.owner = THIS_MODULE,
	.open = setting_open,
	.read = seq_read,
	.write = setting_write,
	.llseek = seq_lseek,
	.release = single_release,
};

static int functions_show(struct seq_file *seq, void *unused)
{
	const struct kb_family *family = seq->private;
	const struct kb_function *const *function;

	for (function = family->functions; *function; function++)
		if (!(*function)->unavailable)
			seq_printf(seq, "%s\n", (*function)->name);
	return 0;
}
DEFINE_SHOW_ATTRIBUTE(functions);

static int unavailable_show(struct seq_file *seq, void *unused)
{
	const struct kb_family *family = seq->private;
	const struct kb_function *const *function;

	for (function = family->functions; *function; function++)
		if ((*function)->unavailable)
			seq_printf(seq, "%s=%s\n", (*function)->name, (*function)->unavailable);
	return 0;
}
DEFINE_SHOW_ATTRIBUTE(unavailable);

static int levels_show(struct seq_file *seq, void *unused)
{
	static const char *const names[] = {
		[KB_CONTROL] = "control", [KB_TABLE] = "table",
		[KB_OUTPUT] = "output", [KB_INPUT] = "input", [KB_PACKET] = "packet",
		[KB_SOCKET] = "socket",
	};
	const struct kb_family *family = seq->private;
	const struct kb_function *const *function;

	for (function = family->functions; *function; function++)
		seq_printf(seq, "%s=%s\n", (*function)->name, names[(*function)->level]);
	return 0;
}
DEFINE_SHOW_ATTRIBUTE(levels);

/* Waits for RCU's deferred frees too, so that memory can be measured right after. */
static ssize_t reset_write(struct file *file, const char __user *buf, size_t size, loff_t *pos)
{
	if (mutex_lock_killable(&kb_lock))
		return -EINTR;
	kb_settings_reset(file_inode(file)->i_private);
	kb_forget_clones(file_inode(file)->i_private, current->nsproxy->net_ns);
	mutex_unlock(&kb_lock);
	kb_await_frees();
	return size;
}

static const struct file_operations reset_fops = {
	.owner = THIS_MODULE,
	.write = reset_write,
};

void kb_settings_create_files(struct kb_family *family, struct dentry *dir)
{
	size_t i;

	for (i = 0; i < ARRAY_SIZE(settings); i++) {
		struct binding *binding = &bindings[nr_bindings++];

		binding->family = family;
		binding->setting = &settings[i];
		binding->value = (u8 *)&family->settings + settings[i].offset;
		debugfs_create_file(settings[i].name, 0600, dir, binding, &setting_fops);
	}
	debugfs_create_file("functions", 0400, dir, family, &functions_fops);
	debugfs_create_file("levels", 0400, dir, family, &levels_fops);
	debugfs_create_file("unavailable", 0400, dir, family, &unavailable_fops);
	debugfs_create_file("reset", 0200, dir, family, &reset_fops);
}
