"""The netlink messages that put a route set, and what stands around it, into a kernel."""
