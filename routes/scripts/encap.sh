# Makes every route encapsulate. ENCAP is none, vlan, mpls, srv6, srv6-l2 or vxlan.
out=$KBENCH_OUT
if [ "$KBENCH_FAMILY" = ipv4 ]; then
    ip="ip -4" gateway=169.254.9.9
else
    ip="ip -6" gateway=fe80::9:9
fi
prefixes=$($ip route show table "$KBENCH_TABLE" dev "$out" | cut -d ' ' -f 1)

# The far end of a tunnel, and how to get there.
near=2001:db8:1::1 far=2001:db8:2::1
echo 1 >/proc/sys/net/ipv6/conf/all/forwarding
ip neighbour add fe80::9:8 dev "$out" lladdr 02:00:00:00:09:08
ip route add $far via fe80::9:8 dev "$out"

link=$out how=
case $ENCAP in
none) ;;
vlan) ip link add link "$out" name vlan10 up type vlan id 10; link=vlan10 ;;
mpls) how="encap mpls 100" ;;
srv6) ip sr tunsrc set $near; how="encap seg6 mode encap segs $far" ;;
srv6-l2) ip sr tunsrc set $near; how="encap seg6 mode l2encap segs $far" ;;
vxlan)
    ip address add $near dev "$out" nodad
    ip link add vxlan10 up type vxlan id 10 local $near remote $far dstport 4789 udp6zerocsumtx
    link=vxlan10
    ;;
*) echo "There is no ENCAP $ENCAP."; exit 1 ;;
esac
ip neighbour add $gateway dev $link lladdr 02:00:00:00:09:09
# In small batches, since SRv6 takes per-CPU memory that the kernel refills only between them.
for prefix in $prefixes; do
    echo "route replace $prefix table $KBENCH_TABLE $how via $gateway dev $link onlink"
done | split --lines 50 --filter "$ip -batch - && sleep 0.01"
