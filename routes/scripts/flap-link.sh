# Takes a link away in several ways, and brings it back with its routes, in KBENCH_SIZE rounds.
. ./words.sh
if [ "$KBENCH_FAMILY" = ipv4 ]; then
    echo 1 >"$settings/conf/lan/arp_notify"
else
    echo 1 >"$settings/conf/lan/ndisc_notify"
    echo 2 >"$settings/conf/lan/accept_ra"
    echo 1 >"$settings/conf/lan/router_solicitation_interval"
fi
ask <<END
nexthop replace id 4 via ${lan}2 dev lan
link set lan mtu 1400
link set lan mtu 1500
link set lan carrier off
link show lan
link set lan carrier on
link set lan address 02:00:00:00:00:11
link set lan arp off
link set lan arp on
link set lan down
link set lan name old
link set old name lan
link set lan master red
link set lan nomaster
link set lan up
address replace ${lan}1/$length dev lan $nodad
route replace ${spare}0/$length nexthop via ${lan}2 nexthop via ${wan}2
route replace ${nowhere}0/$length via ${lan}2 mtu 1500
neighbour replace ${lan}2 dev lan lladdr 02:00:00:00:00:12 nud stale
route get ${nowhere}7
END
expect "NO-CARRIER" "via ${lan}2"
if [ "$KBENCH_FAMILY" = ipv6 ]; then echo 1 >"$settings/route/skip_notify_on_dev_down"; fi
ip link set wan down
sleep 1.5 # for the kernel to act on the last change of carrier, and to look for a router
