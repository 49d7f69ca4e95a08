// SPDX-License-Identifier: GPL-2.0-only
/*
 * The "wire" file, which is the far end of all the module's links in the namespace
 * of whoever opens it. A write queues one frame, and an ioctl has the kernel receive
 * all that are queued. A read gives the next frame that the kernel has sent.
 * Each frame follows the index of its link, as a u32.
 */

#include <linux/debugfs.h>
#include <linux/etherdevice.h>
#include <linux/module.h>
#include <linux/nsproxy.h>
#include <linux/sched/signal.h>
#include <linux/uaccess.h>

#include "packets.h"

#define MAX_FRAMES	BIT(19)	/* each way */

static struct net *wired;	/* while the file is open */
static struct sk_buff_head inbound, outbound;

/* A frame that waits holds no link, which could go meanwhile. */
static u32 *index_of(struct sk_buff *packet)
{
	return (u32 *)packet->cb;
}

/* Returns whether it has taken a packet that is leaving by one of the module's links. */
bool kb_wire_take(struct sk_buff *packet)
{
	if (READ_ONCE(wired) != dev_net(packet->dev) || READ_ONCE(outbound.qlen) >= MAX_FRAMES)
		return false;
	skb_orphan(packet);
	skb_dst_drop(packet);
	*index_of(packet) = packet->dev->ifindex;
	packet->dev = NULL;
	skb_queue_tail(&outbound, packet);
	return true;
}

static int wire_open(struct inode *inode, struct file *file)
{
	struct net *net = current->nsproxy->net_ns;

	if (cmpxchg(&wired, NULL, net))
		return -EBUSY;
	get_net(net);
	return nonseekable_open(inode, file);
}

static int wire_release(struct inode *inode, struct file *file)
{
	struct net *net = wired;

	WRITE_ONCE(wired, ERR_PTR(-EBUSY));
	synchronize_net();
	skb_queue_purge(&inbound);
	skb_queue_purge(&outbound);
	WRITE_ONCE(wired, NULL);
	put_net(net);
	return 0;
}

static ssize_t wire_write(struct file *file, const char __user *buf, size_t size, loff_t *pos)
{
	size_t len = size - sizeof(u32);
	struct sk_buff *packet;

	if (size < sizeof(u32) + ETH_HLEN || len > ETH_MAX_MTU)
		return -EINVAL;
	if (READ_ONCE(inbound.qlen) >= MAX_FRAMES)
		return -ENOBUFS;
	packet = __netdev_alloc_skb_ip_align(NULL, len, GFP_KERNEL);
	if (!packet)
		return -ENOMEM;
	if (copy_from_user(index_of(packet), buf, sizeof(u32)) ||
	    copy_from_user(skb_put(packet, len), buf + sizeof(u32), len)) {
		kfree_skb(packet);
		return -EFAULT;
	}
	skb_queue_tail(&inbound, packet);
	return size;
}

static ssize_t wire_read(struct file *file, char __user *buf, size_t size, loff_t *pos)
{
	struct sk_buff *packet = skb_dequeue(&outbound);
	ssize_t done;

	if (!packet)
		return 0;
	done = sizeof(u32) + packet->len;
	if (size < (size_t)done)
		done = -EMSGSIZE;
	else if (skb_linearize(packet))
		done = -ENOMEM;
	else if (copy_to_user(buf, index_of(packet), sizeof(u32)) ||
		 copy_to_user(buf + sizeof(u32), packet->data, packet->len))
		done = -EFAULT;
	consume_skb(packet);
	return done;
}

static int receive(struct sk_buff *packet)
{
	struct net_device *dev;
	int err = 0;

	local_bh_disable();
	rcu_read_lock();
	dev = dev_get_by_index_rcu(wired, *index_of(packet));
	if (dev && kb_is_own_ethernet(dev) && netif_running(dev)) {
		*index_of(packet) = 0;
		packet->protocol = eth_type_trans(packet, dev);
		netif_receive_skb(packet);
	} else {
		kfree_skb(packet);
		err = -ENODEV;
	}
	rcu_read_unlock();
	local_bh_enable();
	return err;
}

static long wire_ioctl(struct file *file, unsigned int command, unsigned long argument)
{
	struct sk_buff *packet;
	int err = 0;

	if (command)
		return -ENOTTY;
	while (!err && (packet = skb_dequeue(&inbound))) {
		err = receive(packet);
		cond_resched();
		if (fatal_signal_pending(current))
			err = -EINTR;
	}
	return err;
}

static const struct file_operations wire_fops = {
	.owner = THIS_MODULE,
	.open = wire_open,
	.release = wire_release,
	.write = wire_write,
	.read = wire_read,
	.unlocked_ioctl = wire_ioctl,
};

void kb_wire_create_file(struct dentry *dir)
{
	skb_queue_head_init(&inbound);
	skb_queue_head_init(&outbound);
	debugfs_create_file("wire", 0600, dir, NULL, &wire_fops);
}
