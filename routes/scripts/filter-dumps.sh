# Dumps parts of each table, as a routing daemon does when it starts, in KBENCH_SIZE rounds.
. ./words.sh
ask -statistics <<END
route show table 100
route show proto bgp
route show dev wan
route show type local table local
END
# Each of these comes from one of those filters alone.
expect "via ${wan}3" "via ${wan}2 dev wan" "nhid 2" "${lan}1 "
ask -statistics <<END
route show table all
route show cache
rule show
address show dev lan
neighbour show dev wan nud all
neighbour show proxy
ntable show dev wan
netconf show
netconf show dev lan
nexthop show dev wan
$(only ipv6 "token list")
END
expect "table 100" "fwmark 0x1" "${lan}1/$length" "PERMANENT" "${wan}9" "retrans"
# A group has no family, and one dump's filter would stay for the next.
ip=ip ask <<<"nexthop show groups"
expect "group 2/3"
ip=ip ask <<<"nexthop bucket show id 9"
expect "index 7"
