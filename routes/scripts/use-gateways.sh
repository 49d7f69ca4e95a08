# Adds, uses and deletes routes whose gateways the kernel must look up, in KBENCH_SIZE rounds.
. ./words.sh
echo 1 >"$settings/neigh/lan/app_solicit"
echo 0 >"$settings/conf/all/forwarding" # since only a host probes its routers
ask <<END
route add ${spare}0/$length via ${wan}2 mtu lock 1400 advmss 1300
route append ${spare}0/$length via ${wan}3 mtu lock 1400 advmss 1300
route replace ${spare}0/$length nexthop via ${wan}2 weight 2 nexthop via ${lan}2
route add ${spare}0/$length via ${lan}2 dev lan onlink table 100
$(only ipv4 "route add ${spare}0/$length via inet6 fe80::2 dev wan metric 9")
route add default via ${lan}2
route append default via ${wan}2 $(only ipv6 "metric 2000")
route get ${nowhere}7
route add ${nowhere}0/$length nhid 9
route get ${nowhere}7
nexthop replace id 2 via ${wan}4 dev wan
nexthop replace id 2 via ${wan}2 dev wan
route delete ${nowhere}0/$length
route add blackhole ${nowhere}0/$length
route change unreachable ${nowhere}0/$length
route delete ${nowhere}0/$length
neighbour add ${lan}3 dev lan managed
neighbour delete ${lan}3 dev lan
neighbour add proxy ${wan}7 dev lan
neighbour delete proxy ${wan}7 dev lan
ntable change name $(only ipv4 arp)$(only ipv6 ndisc)_cache dev lan retrans 2000
route show ${spare}0/$length
route flush exact ${spare}0/$length table all
route flush default
END
expect "weight 2" "${nowhere}7"
