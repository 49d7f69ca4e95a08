"""Scripts that build invented home and office routers. Each cable's far end is NAME-far."""

_HELPERS = """
sysctl -q net.ipv6.conf.default.accept_dad=0; ip link set lo up
cable() {
    ip link add $1 type veth peer $1-far; sysctl -q net.ipv6.conf.$1-far.disable_ipv6=1
    ip link set $1 up; ip link set $1-far up
}
give() { link=$1; shift; for address; do ip address add $address dev $link; done; }
"""
HOME_LINKS = f"""{_HELPERS}
cable up0; give up0 198.51.100.9/24
ip link add house up type bridge; give house 172.20.0.1/24
for port in jack1 jack2; do cable $port; ip link set $port master house; done
ip route add default via 198.51.100.254
"""


def _home_rules(flowtable="", offload=""):
    return f"""nft -f - <<END
table inet gate {{
    {flowtable}
    ct helper tftp {{ type "tftp" protocol udp; }}
    chain passing {{
        type filter hook forward priority 0; policy drop
        {offload}
        iifname up0 ct state established counter accept
        iifname house ct state established counter accept
        iifname house oifname up0 ct state new counter accept
        iifname up0 counter drop
    }}
    chain hiding {{
        type nat hook postrouting priority 100
        meta nfproto ipv4 oifname up0 counter masquerade
    }}
}}
END"""


# Its IPv6 default route is only for its delegated prefix, of which the rest is unreachable.
HOME = f"""{HOME_LINKS}
give house fd11::1/64 2001:db8:77::1/64
ip route add default from 2001:db8:77::/56 via fe80::99 dev up0
ip route add unreachable 2001:db8:77::/56; ip route add unreachable fd11::/48
{_home_rules()}"""

_FLOWTABLE = "flowtable fast { hook ingress priority 0; devices = { jack1, jack2, up0 }; }"
FAST_HOME = HOME_LINKS + _home_rules(_FLOWTABLE, "meta l4proto udp flow add @fast")

# A second uplink, to which iptables sends the destinations of an ipset.
# nft has a chain in one of iptables' tables, and a table of its own that has the name of one.
BALANCED = f"""{HOME_LINKS}
cable up1; give up1 203.0.113.9/24
ip route add default via 203.0.113.254 table 2; ip rule add fwmark 2 lookup 2
ipset create halves hash:net; ipset add halves 128.0.0.0/1
iptables-nft -t mangle -A PREROUTING -i house -m set --match-set halves dst -j MARK --set-mark 2
iptables-nft -t nat -A POSTROUTING -o up1 -m comment --comment 'the -M link' -j MASQUERADE
iptables-legacy -A FORWARD -m conntrack --ctstate ESTABLISHED -j ACCEPT
nft 'add table ip own; add chain ip own c {{ type nat hook postrouting priority 90; }}
add rule ip own c oifname up0 counter masquerade
add chain ip mangle beside {{ type filter hook forward priority -150; }}
add rule ip mangle beside counter
add table ip raw; add chain ip raw native {{ type filter hook prerouting priority -300; }}
add chain ip raw called; add rule ip raw called counter; add rule ip raw native jump called'
"""


def tunnelled(ipv4_gateway="", ipv6_gateway=""):
    """All that its office sends goes into a tunnel, by a rule. Only a lab has that kind of link."""
    return f"""{_HELPERS}
cable up0; give up0 198.51.100.9/24; ip route add default via 198.51.100.254
cable office; give office 172.20.0.1/24 fd22::1/64
ip link add vpn up type kbench-tun; give vpn 10.9.0.2/24 fd99::2/64
ip -4 route add default {ipv4_gateway} dev vpn table 9
ip -6 route add default {ipv6_gateway} dev vpn table 9
for version in -4 -6; do
    ip $version rule add pref 20 not fwmark 9 lookup 9
    ip $version rule add pref 10 lookup main suppress_prefixlength 0
done"""


# Its firewall lets packets leave only by a link of PPP.
DIALLED = f"""{_HELPERS}
cable office; give office 172.20.0.1/24; cable spare; give spare 172.19.0.1/24
ip neighbour add 172.20.0.77 dev office lladdr 02:00:00:00:00:77
ip link add dsl up type kbench-ppp; ip address add 198.51.100.9 peer 203.0.113.1 dev dsl
ip route add default dev dsl
nft 'add table ip t; add chain ip t c {{ type filter hook forward priority 0; policy drop; }}
add rule ip t c meta oiftype ppp accept; add rule ip t c meta iiftype ppp accept'
"""

# A host of containers with one card. Only the containers are behind its NAT.
NODE = f"""{_HELPERS}
cable card; give card 198.51.100.9/24 2001:db8:5::9/64
ip route add default via 198.51.100.254; ip route add default via 2001:db8:5::1
cable storage; give storage 172.18.0.1/24
cable overlay; give overlay 10.42.0.0/32; ip route add 10.42.1.0/24 via 10.42.1.0 dev overlay onlink
cable pods; give pods 10.42.0.1/24
iptables-nft -t nat -A POSTROUTING -s 10.42.0.0/16 ! -d 10.42.0.0/16 -j MASQUERADE
"""

# Its uplink has two tags, and its inside is a VLAN of a bridge that filters them.
TAGGED = f"""{_HELPERS}
cable trunk; ip link add outer link trunk up type vlan protocol 802.1ad id 30
ip link add inner link outer up type vlan id 40; give inner 198.51.100.9/24
ip link add switch up type bridge vlan_filtering 1; cable jack; ip link set jack master switch
ip link add guests link switch up type vlan id 50; give guests 172.20.0.1/24
ip route add default via 198.51.100.254
nft 'add table netdev t
add chain netdev t trunk {{ type filter hook ingress device trunk priority 0; }}
add rule netdev t trunk ether type 8021ad counter
add chain netdev t jack {{ type filter hook ingress device jack priority 0; }}
add rule netdev t jack vlan id 50 counter'
"""
