# A router with two links and a VRF, and a few routes, rules, next hops and neighbours.
. ./words.sh
echo 1 >/proc/sys/net/ipv6/conf/default/mldv2_unsolicited_report_interval
echo 0 >/proc/sys/net/ipv6/conf/default/accept_dad
$ip -batch - <<END
link set lo up
link add lan up arp on multicast on type dummy
link add wan up arp on multicast on type dummy
link add red up type vrf table 10
address add ${lan}1/$length dev lan $nodad
address add ${wan}1/$length dev wan $nodad
neighbour add ${wan}2 dev wan lladdr 02:00:00:00:00:02
neighbour add ${wan}3 dev wan lladdr 02:00:00:00:00:03
neighbour add proxy ${wan}8 dev lan
neighbour add proxy ${wan}9 dev lan
nexthop add id 2 via ${wan}2 dev wan
nexthop add id 3 via ${wan}3 dev wan
route add ${far}0/$length via ${wan}2 proto bgp
route add ${far}0/$length via ${wan}3 table 100
route add ${other}0/$length nhid 2
rule add fwmark 1 table 100
END
ip nexthop add id 9 group 2/3 type resilient buckets 8
sleep 0.1 # for the addresses to be announced
