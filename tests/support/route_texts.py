"""Writers for each text format, modelled on what the real tools print."""

import json
import re


def _via(network):
    return "192.0.2.1" if network.version == 4 else "2001:db8::1"


def _ip_destination(network):
    if not network.prefixlen:
        return "default"
    return str(network.network_address if network.num_addresses == 1 else network)


def _lines(line):
    return lambda networks: "".join(f"{line(network)}\n" for network in networks)


def _headed(header, line):
    return lambda networks: header + _lines(line)(networks)


def _ip_route(network):
    pref = " pref medium" if network.version == 6 else ""
    if network.prefixlen % 3 == 0:
        hop = f"\n\tnexthop via {_via(network)} dev eth0 weight 1 "
        return f"{_ip_destination(network)} proto bgp metric 20{pref}{hop * 2}"
    kind = "blackhole " if network.prefixlen % 3 == 1 else ""
    return f"{kind}{_ip_destination(network)} dev eth0 metric 20{pref}"


def _ip_json(networks):
    routes = [{"dst": _ip_destination(n), "gateway": _via(n), "flags": []} for n in networks]
    return json.dumps(routes, separators=(",", ":")) + "\n"


def _bgp(network):
    name = str(network)
    first = network.network_address.packed[0]
    classful = (
        0 if not int(network.network_address) else 8 if first < 128 else 16 if first < 192 else 24
    )
    if network.version == 4 and network.prefixlen == classful:
        name = str(network.network_address)
    name = f"{name}\n{'':20}" if len(name) > 16 else f"{name:<17}"
    path = f"{_via(network):<20}0    100      0 64496 64497 i"
    return f"*>i{name}{path}\n* i{'':17}{path}"


def _frr_json(networks):
    routes = {
        str(n): [{"valid": True, "network": str(n), "nexthops": [{"ip": _via(n)}]}]
        for n in networks
    }
    return (
        json.dumps({"vrfName": "default", "routerId": "192.0.2.9", "routes": routes}, indent=1)
        + "\n"
    )


def _ios(networks):
    """Each IPv4 subnet gets a heading that holds its mask. IPv6 has its next hop below."""
    text = "Codes: L - local, O - OSPF\n       E2 - OSPF external type 2\n\n"
    text += "Gateway of last resort is 192.0.2.1 to network 0.0.0.0\n"
    for n in networks:
        first = n.network_address.packed[0]
        major = 8 if first < 128 else 16 if first < 192 else 24
        if n.version == 6:
            text += f"OE2 {n} [110/20]\n     via {_via(n)}, GigabitEthernet0/0:1\n"
            continue
        name = n
        if n.prefixlen > major:
            name, top = n.network_address, n.supernet(new_prefix=major).network_address
            text += f"      {top}/{n.prefixlen} is subnetted, 1 subnets\n"
        text += f"O*E2     {name} [110/20] via {_via(n)}, 1d18h, Serial0/0\n"
        text += f"{'':17}[110/20] via {_via(n)}, 1d18h, Serial0/1\n"
    return text


def _nokia(networks):
    head = "Route Table (Router: Base)\nDest Prefix[Flags]      Type    Proto     Age   Pref\n"
    head += f"      Next Hop[Interface Name]        Metric\n{'-' * 40}\n"
    hops = f"{'':7}192.0.2.1{'':30}0", f"{'':7}2001:db8:f::/64 (tunneled:SRV6)   10"
    routes = (f"{n!s:<45} Remote  BGP  01h10m00s  170\n{hops[n.prefixlen % 2]}\n" for n in networks)
    return f"{head}{''.join(routes)}No. of Routes: {len(networks)}\n"


def route_n(networks):
    lines = (
        f"{n.network_address!s:<16}192.0.2.1       {n.netmask!s:<16}UG    0  0  0 eth0\n"
        for n in networks
    )
    return "Destination     Gateway         Genmask         Flags Metric Ref Use Iface\n" + "".join(
        lines
    )


def _routers(header, line):
    return "show-route", _headed(header, line)


def _junos(networks):
    count = len(networks)
    return _headed(
        f"inet.0: {count} destinations, {2 * count} routes ({count} active)\n"
        "A V Destination  P Prf Metric 1 Next hop\n",
        lambda n: f"* ? {n!s:<18} B 170  100   >{_via(n)}\n  ?{'':20}B 170  100   >{_via(n)}",
    )(networks)


_BGP_HEADER = """\
BGP table version is 7, local router ID is 192.0.2.9
Status codes: s suppressed, * valid, > best, i - internal

   Network          Next Hop            Metric LocPrf Weight Path
"""

# name: (what `routes info` calls it, its writer)
WRITERS = {
    "list": ("list", _lines(str)),
    "commented list": ("list", _lines(lambda n: f"  {n}  # was in 10.0.0.0/8")),
    "netmasks": (
        "list",
        _lines(lambda n: f"{n.network_address} {n.netmask}" if n.version == 4 else n),
    ),
    "pyasn": ("pyasn", _headed("; IP-ASN32-DAT file\n;\n", lambda n: f"{n}\t64496")),
    "pfx2as": (
        "pfx2as",
        _lines(lambda n: f"{n.network_address}\t{n.prefixlen}\t64496_64497,64498"),
    ),
    "bgp.tools": ("bgp.tools", _lines(lambda n: f"{n} 64496")),
    "json lines": (
        "bgp.tools-json",
        _lines(lambda n: json.dumps({"CIDR": str(n), "ASN": 1, "Hits": 9})),
    ),
    "csv": ("csv", _headed("asn,prefix,next hop\n", lambda n: f"64496,{n},{_via(n)}")),
    "csv, no header": ("csv", _lines(lambda n: f'"{n}","Example, Inc."')),
    "csv, semicolons": (
        "csv",
        _headed("Name;Prefix;Parent\n;;\n", lambda n: f"a, b;{n};10.0.0.0/8"),
    ),
    "csv, lengths apart": (
        "csv",
        _headed(
            "via\tnetwork\tlength\n", lambda n: f"{_via(n)}\t{n.network_address}\t{n.prefixlen}"
        ),
    ),
    "ip route": ("ip-route", _lines(_ip_route)),
    "ip -d route": (
        "ip-route",
        _lines(lambda n: f"unicast {_ip_destination(n)} via {_via(n)} dev eth0 scope global "),
    ),
    "ip -j route": ("ip-route-json", _ip_json),
    "bird 1": (
        "bird",
        _lines(lambda n: f"{n!s:<18} via {_via(n)} on eth0 [peer 2017-06-21] * (100) [AS1i]"),
    ),
    "bird 2": (
        "bird",
        _headed(
            "BIRD 2.17 ready.\nTable master:\n",
            lambda n: (
                f"{n!s:<20} unicast [peer 10:40:17.382] * (100)\n\tvia {_via(n)} on eth0\n"
                f"{'':21}unicast [other 10:40:17.382] (100)\n\tBGP.next_hop: {_via(n)}"
            ),
        ),
    ),
    "bird 3": (
        "bird",
        _lines(
            lambda n: (
                f"{n!s:<20} unreachable [peer 10:40:17.382 from {_via(n)}] * (100)"
                f"\n\tpreference: 100\n\thostentry: via {_via(n)} table master"
            )
        ),
    ),
    "show ip bgp": ("show-ip-bgp", _headed(_BGP_HEADER, _bgp)),
    "ios": ("show-route", _ios),
    "nokia": ("show-route", _nokia),
    "frr": _routers(
        "Codes: K - kernel route, S - static,\n       > - selected route\n\nVRF default:\n",
        lambda n: f"B>* {n} [20/0] via {_via(n)}, e0, weight 1, 00:10:00\n  *{'':22}via {_via(n)}",
    ),
    "frr, no legend": _routers("", lambda n: f"O[1]>* {n} is directly connected, e0, 00:10:00"),
    "sonic": _routers(
        "Codes: K - kernel route, B - BGP\n",
        lambda n: (
            f"B>*{n} [20/0] via {_via(n)}, Ethernet4, 1d02h\n  *{'':20}via {_via(n)}\n"
            f"K *{n} [210/0] via {_via(n)}, eth0, 1d02h"
        ),
    ),
    "sonic, queued": _routers("", lambda n: f"B>q{n} [20/0] via {_via(n)}, Ethernet4, 1d02h"),
    "ip -o route": (
        "ip-route",
        _lines(lambda n: f"{n} " + f"\\\tnexthop via {_via(n)} dev e0 weight 1 " * 2),
    ),
    "bird static": (
        "bird-static",
        _lines(lambda n: f"protocol static {{\n\troute {n}\n\t\tvia {_via(n)};  # ::/1\n}}"),
    ),
    "edgeos": _routers(
        'IP Route Table for VRF "default"\n', lambda n: f"S    *> {n} [1/0] via {_via(n)}, eth0"
    ),
    "ios xr": _routers(
        "Mon Jan 29 19:00:32.892 UTC\n\nGateway of last resort is not set\n",
        lambda n: f"i L2 {n}\n      [115/20] via {_via(n)}, 04:43:27, Bundle-Ether1",
    ),
    "arista": _routers(
        "VRF: default\nCodes: C - connected, B E - eBGP\n",
        lambda n: f" B E      {n} [200/0]\n           via 192.0.2.9/32, IS-IS SR tunnel index 1",
    ),
    "nx-os": _routers(
        'IP Route Table for VRF "default"\n',
        lambda n: f"{n}, ubest/mbest: 1/0\n    *via {_via(n)}, [1/0], 6d02h, static",
    ),
    "cef": _routers(
        "Prefix               Next Hop             Interface\n",
        lambda n: f"{n!s:<20} {_via(n):<20} Vlan1\n{'':21}{_via(n):<20} Vlan2",
    ),
    "junos terse": ("show-route", _junos),
    "mikrotik": _routers(
        " #      DST-ADDRESS        PREF-SRC        GATEWAY            DISTANCE\n",
        lambda n: f"12 ADb  ;;; to 192.0.2.9\n        {n!s:<34} {_via(n):<20} 20",
    ),
    "mikrotik terse": _routers(
        "", lambda n: f" 0 A S  comment=a b dst-address={n} gateway={_via(n)} distance=1"
    ),
    "openbgpd": _routers(
        "flags  vs destination          gateway          lpref   med aspath origin\n",
        lambda n: f"*>    N-? {n!s:<20} {_via(n):<16} 100     0 64497 i",
    ),
    "ip -N -d route": ("ip-route", _lines(lambda n: f"1 {n} via {_via(n)} dev eth0 proto 186")),
    "frr json": ("frr-json", _frr_json),
    "bgpdump": (
        "bgpdump",
        _lines(lambda n: f"TABLE_DUMP2|1|B|{_via(n)}|64496|{n}|64496|IGP|{_via(n)}|0|0||NAG||"),
    ),
}

SAVED_AS = {
    "clean": lambda text: text,
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "byte-order mark": lambda text: "\ufeff" + text,
    "upper case": str.upper,
    "colours": lambda text: re.sub(r"[\da-f.:/]{7,}", "\x1b[1;35m\\g<0>\x1b[0m", text),
    "no-break spaces": lambda text: text.replace(" ", "\xa0"),
    "blank lines": lambda text: "\n \n" + text.replace("\n", "\n\n"),
    "title": lambda text: "Routes of edge-1, saved 2026-05-11 12:30:00\n" + text,
    "router's prompt": lambda text: f"edge-1#show ip bgp 10.0.0.0/8 longer\n{text}edge-1#",
    "shell's prompt": lambda text: f"[root@edge-1 ~]# birdc show route\n{text}root@edge-1:~$ \n",
    "bird's prompt": lambda text: f"bird> show route\n{text}bird> ",
}
