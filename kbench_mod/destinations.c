// SPDX-License-Identifier: GPL-2.0-only
/* Destinations: spread over a range, or uploaded through the "destinations" file. */

#define pr_fmt(fmt) KBUILD_MODNAME ": " fmt

#include <linux/ctype.h>
#include <linux/debugfs.h>
#include <linux/in.h>
#include <linux/inet.h>
#include <linux/jhash.h>
#include <linux/mm.h>
#include <linux/module.h>
#include <linux/ratelimit.h>
#include <linux/slab.h>
#include <linux/uaccess.h>

#include "kbench.h"

/* A range wider than this many addresses is sampled. */
#define RANGE_BITS	18

bool kb_addr_parse(const struct kb_family *family, const char *text, void *addr)
{
	if (family->addr_len == sizeof(__be32))
		return in4_pton(text, -1, addr, -1, &text) && !*text;
	return in6_pton(text, -1, addr, -1, &text) && !*text;
}

static __uint128_t to_number(const union kb_addr *addr, u32 addr_len)
{
	__uint128_t number = 0;
	u32 i;

	for (i = 0; i < addr_len; i++)
		number = number << 8 | addr->v6.s6_addr[i];
	return number;
}

static void from_number(__uint128_t number, u8 *addr, u32 addr_len)
{
	for (; addr_len--; number >>= 8)
		addr[addr_len] = number;
}

/*
 * A point in the @i-th of 2^RANGE_BITS equal slices of @span. Its place within
 * the slice is hashed, or the stride could fall in step with the routes'.
 */
static __uint128_t offset_in_slice(__uint128_t span, u32 i)
{
	u64 jitter = (u64)jhash_1word(i, 0) << 32 | jhash_1word(i, 1);
	__uint128_t fraction = (u64)i << (64 - RANGE_BITS) | jitter >> RANGE_BITS;

	return (span >> 64) * fraction + ((u64)span * fraction >> 64);
}

/* A private copy of the destinations, with room for KB_MAX_BATCH more. */
int kb_destinations(const struct kb_family *family, struct kb_list *list)
{
	const struct kb_settings *settings = &family->settings;
	u32 i, kept = 0, addr_len = family->addr_len;
	__uint128_t start = to_number(&settings->dst_start, addr_len);
	__uint128_t end = to_number(&settings->dst_end, addr_len);
	bool sampled = end - start >= BIT(RANGE_BITS);

	if (!settings->list.len && start > end)
		return -ERANGE;
	list->len = settings->list.len ?: sampled ? BIT(RANGE_BITS) : (u32)(end - start) + 1;
	list->addrs = kb_alloc(list->len + KB_MAX_BATCH, addr_len);
	if (!list->addrs)
		return -ENOMEM;

	if (settings->list.len) {
		memcpy(list->addrs, settings->list.addrs, list->len * addr_len);
		return 0;
	}
	for (i = 0; i < list->len; i++) {
		__uint128_t number = start + (sampled ? offset_in_slice(end - start, i) : i);

		/* Or a table with no route at all would give the figure of 127.0.0.0/8. */
		if (family == &kb_ipv4 && !IN_LOOPBACK((u32)start) && !IN_LOOPBACK((u32)end) &&
		    IN_LOOPBACK((u32)number))
			continue;
		from_number(number, list->addrs + kept++ * addr_len, addr_len);
	}
	list->len = kept;
	return 0;
}

void kb_list_free(struct kb_list *list)
{
	kvfree(list->addrs);
	kvfree(list->hops);
	kvfree(list->replies);
	*list = (struct kb_list){};
}

/* Once its file is closed, it replaces the family's list at the next run. */
struct kb_upload {
	struct mutex lock;	/* threads may share the open file */
	struct kb_family *family;
	struct kb_list list;
	u32 capacity;
	int error;
	u32 word_len;
	char word[INET6_ADDRSTRLEN];
	char chunk[1024];
};

static void upload_free(struct kb_upload *upload)
{
	if (upload)
		kb_list_free(&upload->list);
	kfree(upload);
}

/* The caller holds kb_lock. */
void kb_destinations_adopt(struct kb_family *family)
{
	struct kb_upload *upload = xchg(&family->uploaded, NULL);

	if (!upload)
		return;
	swap(family->settings.list, upload->list);
	family->settings.list_error = upload->error;
	upload_free(upload);
}

/* Back to the range. The caller holds kb_lock. */
void kb_destinations_forget(struct kb_family *family)
{
	kb_destinations_adopt(family);
	kb_list_free(&family->settings.list);
	family->settings.list_error = 0;
}

static int grow(struct kb_upload *upload)
{
	u32 capacity = max(2 * upload->capacity, 1024U), addr_len = upload->family->addr_len;
	u8 *addrs;

	if (capacity > KB_MAX_DESTINATIONS)
		return -E2BIG;
	addrs = kb_alloc(capacity, addr_len);
	if (!addrs)
		return -ENOMEM;
	if (upload->list.len)
		memcpy(addrs, upload->list.addrs, upload->list.len * addr_len);
	kvfree(upload->list.addrs);
	upload->list.addrs = addrs;
	upload->capacity = capacity;
	return 0;
}

static int end_word(struct kb_upload *upload)
{
	struct kb_list *list = &upload->list;
	int err;

	if (!upload->word_len)
		return 0;
	upload->word[upload->word_len] = '\0';
	upload->word_len = 0;
	err = list->len == upload->capacity ? grow(upload) : 0;
	if (err)
		return err;
	if (!kb_addr_parse(upload->family, upload->word,
			   list->addrs + list->len * upload->family->addr_len))
		return -EINVAL;
	list->len++;
	return 0;
}

static int take_chunk(struct kb_upload *upload, size_t size)
{
	int err = 0;
	size_t i;

	for (i = 0; i < size && !err; i++) {
		char c = upload->chunk[i];

		if (isspace(c) || c == ',')
			err = end_word(upload);
		else if (c && upload->word_len < sizeof(upload->word) - 1)
			upload->word[upload->word_len++] = c;
		else
			err = -EINVAL;
	}
	return err;
}

static ssize_t upload_write(struct file *file, const char __user *buf, size_t size, loff_t *pos)
{
	struct kb_upload *upload = file->private_data;
	size_t done, n;
	int err;

	if (mutex_lock_killable(&upload->lock))
		return -EINTR;
	for (done = 0; done < size && !upload->error; done += n) {
		n = min(size - done, sizeof(upload->chunk));
		upload->error = copy_from_user(upload->chunk, buf + done, n) ?
				-EFAULT : take_chunk(upload, n);
		cond_resched();
	}
	err = upload->error;
	mutex_unlock(&upload->lock);
	return err ?: (ssize_t)size;
}

static int upload_open(struct inode *inode, struct file *file)
{
	struct kb_upload *upload;

	/* An upload is a whole list: ">>" would lose the earlier part without a word. */
	if ((file->f_mode & FMODE_READ) || (file->f_flags & O_APPEND))
		return -EINVAL;
	upload = kcalloc(1, sizeof(*upload), GFP_KERNEL);
	if (!upload)
		return -ENOMEM;
	mutex_init(&upload->lock);
	upload->family = inode->i_private;
	file->private_data = upload;
	return 0;
}

/*
 * Nobody hears an error from here, so a bad list makes the next run refuse.
 * It takes no lock, since no signal could end a wait for the run in progress.
 */
static int upload_release(struct inode *inode, struct file *file)
{
	struct kb_upload *upload = file->private_data;

	upload->error = upload->error ?: end_word(upload);
	if (upload->error) {
		pr_info_ratelimited("%s/destinations: address %u refused (error %d)\n",
				    upload->family->name, upload->list.len + 1, upload->error);
		kb_list_free(&upload->list);
	}
	upload_free(xchg(&upload->family->uploaded, upload));
	return 0;
}

static const struct file_operations upload_fops = {
	.owner = THIS_MODULE,
	.open = upload_open,
	.write = upload_write,
	.release = upload_release,
};

void kb_destinations_create_file(struct kb_family *family, struct dentry *dir)
{
	debugfs_create_file("destinations", 0200, dir, family, &upload_fops);
}
