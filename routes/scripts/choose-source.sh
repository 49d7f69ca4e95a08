# Has the kernel choose a source address on the link lan, 1,000 times. IPv4 keeps its choice with
# the route, while IPv6 chooses anew each time.
if [ "$KBENCH_FAMILY" = ipv4 ]; then
    destination=203.0.113.1
else
    destination=2001:db8:ffff::1
fi
ip route add $destination dev lan
yes "route get $destination" | head -n 1000 | ip -batch - >/dev/null
