# Reads the routing files of /proc/net, in KBENCH_SIZE rounds.
. ./words.sh
# Only the first namespace has the statistics of the neighbours.
if [ "$KBENCH_FAMILY" = ipv4 ]; then
    files=(/proc/net/{route,fib_trie,fib_triestat,rt_cache,stat/rt_cache,arp,snmp})
    files+=(/proc/1/net/stat/arp_cache)
    wanted=("${far}0" "Aver depth" "02:00:00:00:00:02" table_fulls Forwarding)
else
    files=(/proc/net/{ipv6_route,rt6_stats,if_inet6,snmp6} /proc/1/net/stat/ndisc_cache)
    wanted=(20010db800040000 20010db800010000 table_fulls Ip6InReceives)
fi
for ((round = 0; round < KBENCH_SIZE; round++)); do
    printed=''
    for file in "${files[@]}"; do printed+=$(<"$file"); done
done
expect "${wanted[@]}"
