"""Random routers, for a lab to build. The kernel refuses some of the commands, as it may."""

import random

NAMES = ["eth0", "eth1", "wan-a", "$(reboot)", "`id`;x", "table", "via", "\u00e9th", "a'b", "end\\"]


def _prefix(rng, version):
    if version == 4:
        length = rng.choice([8, 16, 20, 24, 24, 32])
        number = rng.randrange(11 << 24, 100 << 24) >> 32 - length << 32 - length
        return f"{'.'.join(map(str, number.to_bytes(4)))}/{length}"
    return f"2a0{rng.randrange(4)}:{rng.randrange(1, 9999):x}::/{rng.choice([32, 48, 64, 128])}"


def _path(rng, version, number, name, tunnels):
    on_link = {
        4: f"10.0.{number}.{rng.randint(2, 4)}",
        6: f"2001:db8:{number}::{rng.randint(2, 4)}",
    }
    via = rng.choice(
        [
            *[f"via {on_link[version]} dev {name}"] * 3,
            f"via {'inet6 ' if version == 4 else ''}fe80::{rng.randint(2, 4)} dev {name}",
            f"via {'192.0.2.9' if version == 4 else '2001:db8:ff::9'} dev {name} onlink",
        ]
    )
    encaps = ["encap mpls 100/200", "encap mpls 17 ttl 9", "encap ip id 5 dst 192.0.2.7"]
    encaps += [f"encap seg6 mode encap segs 2001:db8:{number}::2,2001:db8:5::1"]
    return f"{rng.choice(encaps)} {via}" if tunnels and rng.random() < 0.1 else via


def _defaults(rng, names, tunnels):
    """Default routes: to a gateway, into a tunnel, or into one by a rule."""
    yield f"link add name tun up type {rng.choice(['kbench-tun', 'kbench-ppp'])}"
    yield "address add 10.0.9.1 peer 10.0.9.2 dev tun"
    for version, default in ((4, "0.0.0.0/0"), (6, "::/0")):
        gateway = _path(rng, version, 1, names[0], tunnels)
        ways = [gateway, gateway, "dev tun", "table 100 dev tun"]
        for metric, way in enumerate(rng.sample(ways, rng.randint(0, 2)), 1):
            yield f"route add {default} metric {metric} {way}"


def commands(rng, tunnels=False):
    names, vrfs = rng.sample(NAMES, 4), rng.randint(0, 1)
    yield "link set dev lo up"
    if vrfs:
        yield "link add name red up type vrf table 7"
    for number, name in enumerate(names, 1):
        kind = rng.choice(["type dummy", "type bridge"])
        if tunnels and number == 2:
            kind = f"link {names[0]} type vlan protocol {rng.choice(['802.1q', '802.1ad'])} id 9"
        master = "master red" if vrfs and number == 4 else ""
        mtu = 1300 if "vlan" in kind else rng.choice([1400, 1400, 1300])  # not above its parent's
        yield f"link add name {name} mtu {mtu} {master} up {kind}"
        for port in range(rng.randint(1, 2) if "bridge" in kind else 0):
            yield f"link add name port{number}{port} master {name} mtu {mtu} up type dummy"
        yield f"address add 10.0.{number}.1/24 brd + dev {name}"
        yield f"address add 2001:db8:{number}::1/64 dev {name} nodad"
        yield f"neighbour add 10.0.{number}.2 dev {name} lladdr 02:00:00:00:0{number}:02"
        yield f"nexthop add id {number} via fe80::2 dev {name}"
    yield "nexthop add id 5 group 1/2,3"
    yield from [
        "nexthop add id 6 blackhole",
        "nexthop add id 7 group 1/3 type resilient buckets 16",
    ]
    yield from _defaults(rng, names, tunnels)
    for _ in range(rng.randint(150, 300)):
        version, ways = rng.choice([4, 6]), list(enumerate(names, 1))[:3]
        table = rng.choice([254] * 8 + [100, 70_000] + ([7] if vrfs else []))
        ways = [(4, names[3])] if table == 7 else ways
        paths = [_path(rng, version, *rng.choice(ways), tunnels) for _ in range(rng.randint(2, 4))]
        start = f"{_prefix(rng, version)} table {table} metric {rng.choice([0, 20, 4_000_000_000])}"
        start += rng.choice(["", " proto bgp", " proto 99"])
        extra = ["mtu lock 1280", "advmss 1200 initcwnd 20", "hoplimit 9"]
        extra += ["tos 0x10", "realm 4"] if version == 4 else ["pref high", "expires 9000"]
        if version == 6:
            extra.append("from 2001:db8:aa::/48")
        yield "route append " + rng.choice(
            [
                *[f"{start} {paths[0]}"] * 6,
                *[f"{start} " + " ".join(f"nexthop {p} weight {rng.randint(1, 9)}" for p in paths)]
                * 3,
                *[f"{start} nhid {rng.randint(1, 7)}"] * 2,
                f"{start} {rng.choice(extra)} {paths[0]}",
                f"{start} dev {rng.choice(ways)[1]}",
                f"{rng.choice(['blackhole', 'unreachable', 'prohibit', 'throw'])} {start}",
            ]
        )
    for _ in range(rng.randint(0, 8)):
        selectors = ["fwmark 5/7", f"oif {names[2]}", "iif absent", "uidrange 5-9", "tos 0x10"]
        selectors += ["ipproto tcp dport 80-90", "sport 7", "realms 3 fwmark 9"]
        action = rng.choice(["lookup 100", "prohibit", "goto 32766", "nop", "lookup 70000"])
        place = rng.choice([f"to {_prefix(rng, 4)}", f"from {_prefix(rng, 4)}", ""])
        yield f"rule add pref {rng.choice([5, 50, 1000])} {place} {rng.choice(selectors)} {action}"
    if rng.random() < 0.5:
        yield "rule add pref 9 lookup 100 suppress_prefixlength 8"
    if rng.random() < 0.3:
        yield f"link set dev {names[2]} down"
    if rng.random() < 0.4:
        yield f"link set dev {names[2]} carrier off"


def script(folder, seed, tunnels):
    """Returns the shell commands that build a router, half of which have NAT."""
    rng, batch = random.Random(seed), folder / f"{seed}.batch"
    batch.write_text("".join(f"{line} \n" for line in commands(rng, tunnels)))
    lines = [f"ip -force -batch {batch} 2>/dev/null || true"]
    if rng.random() < 0.5:
        chain = "chain c { type nat hook postrouting priority 100; masquerade; }"
        lines.append(f"nft 'table inet t {{ {chain}; }}'")
    return "\n".join([*lines, "sleep 0.2"])
