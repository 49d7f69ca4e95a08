# Asks for single routes, neighbours and next hops, in KBENCH_SIZE rounds.
. ./words.sh
ask <<END
route get ${far}7
route get ${far}7 mark 1
route get ${far}7 from ${lan}7 iif lan
route get ${far}7 from ${lan}1 oif wan ipproto 6 sport 1000 dport 443
route get fibmatch ${other}7
route get ${lan}1
route get $group oif lan
$(only ipv4 "route get $group from ${lan}7 iif lan")
$(only ipv4 "route get 255.255.255.255 from ${lan}1")
neighbour get ${wan}2 dev wan
neighbour get proxy ${wan}9 dev lan
nexthop get id 9
nexthop bucket get id 9 index 0
END
expect "via ${wan}2" "via ${wan}3" "nhid 2" "local ${lan}1" "multicast $group" "proxy" "index 0"
