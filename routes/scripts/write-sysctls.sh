# Sets each of these sysctls to two values in turn, in KBENCH_SIZE rounds.
. ./words.sh
changes="conf/all/forwarding=0,1 conf/lan/forwarding=0,1 conf/lan/disable_policy=1,0
    conf/lan/ignore_routes_with_linkdown=1,0 conf/all/ignore_routes_with_linkdown=1,0
    neigh/lan/mcast_solicit=4,3 neigh/lan/base_reachable_time_ms=60000,30000
    neigh/lan/retrans_time_ms=2000,1000 neigh/lan/gc_stale_time=120,60 neigh/lan/unres_qlen=50,101
    neigh/lan/proxy_delay=40,80 neigh/lan/interval_probe_time_ms=2000,5000"
if [ "$KBENCH_FAMILY" = ipv4 ]; then
    changes+=" conf/all/rp_filter=2,0 conf/default/accept_local=1,0 conf/lan/proxy_arp=1,0"
else
    changes+=" conf/lan/mtu=1400,1500 conf/all/proxy_ndp=1,0 conf/lan/addr_gen_mode=3,0"
    changes+=" conf/lan/disable_ipv6=1,0 neigh/lan/retrans_time=200,100"
    echo ::1 >"$settings/conf/wan/stable_secret"
fi
for ((round = 0; round < KBENCH_SIZE; round++)); do
    for change in $changes; do
        file=$settings/${change%=*} values=${change#*=}
        for value in ${values/,/ }; do
            echo "$value" >"$file"
            read -r printed <"$file"
            expect "$value"
        done
    done
    echo 1 >"$settings/route/flush"
done
