// SPDX-License-Identifier: GPL-2.0-only
/* What conntrack made of a packet. The module also loads where conntrack is absent. */

#include <linux/module.h>

#include "packets.h"

#if IS_ENABLED(CONFIG_NF_CONNTRACK)
#include <net/netfilter/nf_conntrack.h>

/* Set for a run of new flows, under kb_lock. */
static typeof(nf_ct_delete) *delete_flow;

/* Whether conntrack tracks the packet's flow, and has seen no reply in it. */
bool kb_opened_flow(const struct sk_buff *packet)
{
	enum ip_conntrack_info state;

	return nf_ct_get(packet, &state) && state == IP_CT_NEW;
}

int kb_conntrack_get(void)
{
	delete_flow = symbol_get(nf_ct_delete);
	return delete_flow ? 0 : -EOPNOTSUPP;
}

void kb_conntrack_put(void)
{
	symbol_put(nf_ct_delete);
}

/* Makes conntrack forget the packet's flow, so that the next such packet opens it again. */
void kb_end_flow(struct sk_buff *packet)
{
	enum ip_conntrack_info state;
	struct nf_conn *flow = nf_ct_get(packet, &state);

	if (flow && nf_ct_is_confirmed(flow))
		delete_flow(flow, 0, 0);
}
#else
bool kb_opened_flow(const struct sk_buff *packet)
{
	return false;
}

int kb_conntrack_get(void)
{
	return -EOPNOTSUPP;
}

void kb_conntrack_put(void)
{
}

void kb_end_flow(struct sk_buff *packet)
{
}
#endif
