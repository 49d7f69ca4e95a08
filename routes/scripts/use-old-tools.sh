# Asks by ioctl, as ifconfig, route and arp do, and sends in unusual ways, in KBENCH_SIZE rounds.
. ./words.sh
$ip -batch - <<END
link add tun0 up type kbench-tun
route add ${far}9 dev tun0
$(only ipv4 "route add $group dev lan")
END
for ((round = 0; round < KBENCH_SIZE; round++)); do
    if [ "$KBENCH_FAMILY" = ipv4 ]; then
        busybox ifconfig lan:1 "${spare}1" netmask 255.255.255.0
        busybox route add -net "${nowhere}0/$length" gw "${spare}2"
        busybox arp -i lan -s "${spare}2" 02:00:00:00:00:12
        printed=$(busybox ifconfig; busybox route -n; busybox ping -c 1 -W 1 -I lan "${lan}1")
        busybox arp -d "${spare}2"
        busybox route del -net "${nowhere}0/$length"
        busybox ifconfig lan:1 down
        echo >"/dev/udp/$group/9"
    else
        busybox ifconfig lan add "${spare}1/$length"
        busybox route -A inet6 add "${nowhere}0/$length" gw "${spare}2"
        printed=$(busybox ifconfig; busybox route -nA inet6; busybox ping -c 1 -W 1 "${lan}1")
        busybox route -A inet6 del "${nowhere}0/$length" gw "${spare}2"
        busybox ifconfig lan del "${spare}1/$length"
    fi
    echo >"/dev/udp/${far}9/9"
    expect "${spare}1" "${spare}2" "1 packets received"
done
