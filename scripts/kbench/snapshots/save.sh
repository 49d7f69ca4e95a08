# Saves this router for kbench, and changes nothing. Run it as root. It needs iproute2 5.3 or later.
# It writes a tar archive to standard output, or fills the folder that it is given.
set -eu
export LC_ALL=C PATH="$PATH:/usr/sbin:/sbin"
ip -Numeric -oneline link show lo >/dev/null 2>&1 || {
    echo "error: this needs the ip of iproute2 5.3 or later, and BusyBox's will not do." >&2
    echo "  Install iproute2, which OpenWrt calls ip-full." >&2
    exit 3
}
# A snapshot holds addresses, and the firewall with its comments.
umask 077
scratch=$(mktemp -d)
monitors=
trap 'kill $monitors 2>/dev/null || true; rm -r "$scratch"' EXIT
trap 'exit 3' HUP INT PIPE TERM
folder=${1:-$scratch/snapshot}
mkdir -p "$folder"
cd "$folder"

# The files are of different moments, so it matters whether anything changes meanwhile.
# An older kernel has no next hops, and ends only the second of these.
for objects in 'link route rule' nexthop; do
    ip monitor $objects >>"$scratch/changes" 2>/dev/null </dev/null &
    monitors="$monitors $!"
done

# The last line shows that a file is whole.
save() {
    file=$1.txt
    shift
    [ -e "$file" ] || { "$@"; echo '# end'; } >"$file"
}
list() { ip -Numeric -oneline "$@"; }
if_supported() { "$@" 2>/dev/null || true; }
# Asking about a part of the kernel would load its module.
in_kernel() { [ -d "/sys/module/$1" ] || grep -qw "$2" /proc/kallsyms 2>/dev/null; }
has() { command -v "$1" >/dev/null; }
in_kernel nf_tables nft_do_chain && has_nftables=true || has_nftables=false

# The program that prints the rules of one family (ip or ip6) and one backend (nft or legacy).
saver() {
    if has "$1tables-$2-save"; then
        echo "$1tables-$2-save"
    elif has "$1tables-save"; then
        "$1tables-save" --version 2>&1 | grep -q nf_tables && backend=nft || backend=legacy
        [ "$backend" != "$2" ] || echo "$1tables-save"
    fi
}
legacy_tables() { if_supported cat "/proc/net/$1_tables_names"; }
unsaved_tables() { [ -n "$(saver "$1" legacy)" ] || legacy_tables "$1"; }
iptables_rules() {
    program=$(saver "$1" "$2")
    [ -n "$program" ] || return 0
    [ "$2" != nft ] || "$has_nftables" || return 0
    [ "$2" != legacy ] || [ -n "$(legacy_tables "$1")" ] || return 0
    # It may fail on a table of nft's own. The ruleset then tells of any rules that are missed.
    "$program" >"$scratch/rules" || { [ "$2" = nft ] && return 0; exit 3; }
    sed -e '/^#/d' -e 's/ \[[0-9]*:[0-9]*\]$/ [0:0]/' "$scratch/rules"
}
ipsets() { ! in_kernel ip_set ip_set_test || ! has ipset || ipset save; }
# nft's warnings are comments that name the tables in which it has translated rules of iptables.
ruleset() {
    "$has_nftables" && has nft || return 0
    nft --stateless list ruleset 2>"$scratch/warnings" || { cat "$scratch/warnings" >&2; exit 3; }
    sed -n '/^# Warning: table/p' "$scratch/warnings"
}

# The links that have a hook for tc's filters, and those with programs that only bpftool shows.
tc_links() {
    ! has tc || if_supported tc qdisc show | awk '$2 == "ingress" || $2 == "clsact" { print $5 }'
    ! has bpftool || if_supported bpftool net show | sed -n 's/([0-9]*) tcx.*//p'
}
about() {
    echo "kernel $(uname -r)"
    echo "cpu $(sed -n 's/^model name[^:]*: //p' /proc/cpuinfo | head -n 1)"
    echo "iptables $({ unsaved_tables ip; unsaved_tables ip6; } | wc -l)"
    echo "tc $(tc_links | sort -u | wc -l)"
    echo "flows $(if_supported cat /proc/sys/net/netfilter/nf_conntrack_count)"
    echo "br_netfilter $(if_supported cat /proc/sys/net/bridge/bridge-nf-call-iptables)"
    [ ! -d /proc/sys/net/mpls ] || echo "mpls $(list -M route | wc -l)"
    ! in_kernel xfrm_user xfrm_user_rcv_msg || echo "ipsec $(list xfrm policy list nosock | wc -l)"
    ! "$has_nftables" || has nft || echo "unread 1"
    ! has nft || echo "nft $(nft --version | cut -d ' ' -f 2)"
    [ ! -s "$scratch/changes" ] || echo "changing 1"
}
# Thousands of links have more files than one command may be given.
sysctls() (
    cd /proc/sys/net
    printf '%s\0' ipv[46]/fib_multipath_hash_policy ipv[46]/fib_multipath_hash_fields \
        ipv4/fib_multipath_use_neigh ipv4/nexthop_compat_mode ipv4/ip_early_demux \
        ipv[46]/conf/*/forwarding ipv[46]/conf/*/ignore_routes_with_linkdown \
        ipv4/conf/*/rp_filter ipv4/conf/*/accept_local ipv4/conf/*/src_valid_mark \
        ipv4/conf/*/send_redirects | if_supported xargs -0 grep -H .
)
# The kernel's own answers for some routes of each table: an address, its VRF's index, the route.
answers() {
    awk -v step=$(($(wc -l <"$1") / 250 + 1)) -v anywhere="$2" '
        function after(word) { for (i = 1; i < NF; i++) if ($i == word) return $(i + 1) }
        FILENAME == "links.txt" { if (/\\ +vrf table/) vrf[after("table")] = $1 + 0; next }
        { address = $1 ~ /^[0-9]+$/ ? $2 : $1; sub(/\/.*/, "", address); table = after("table") }
        address == "default" { address = anywhere }
        address !~ /[.:]/ || address ~ /^(fe80|ff00):/ || table == 255 { next }
        FNR % step == 0 || (seen[table]++ < 10 && firsts++ < 250) { print address, vrf[table] + 0 }
    ' links.txt "$1" >"$scratch/questions"
    awk '{ print "route get fibmatch " $1 ($2 ? " oif if" $2 : "") }' "$scratch/questions" |
        list -force -batch - >"$scratch/found" 2>"$scratch/errors" || true
    awk -v found="$scratch/found" '
        FILENAME == ARGV[1] { if (sub(/^Command failed -:/, "")) error[$0] = last; last = $0; next }
        FNR in error { print $0, error[FNR]; next }
        (getline route <found) > 0 { print $0, route }
    ' "$scratch/errors" "$scratch/questions"
}

save links list -details link
save addresses list address
save neighbours list neighbour
save next-hops if_supported list nexthop
save sysctls sysctls
for version in 4 6; do
    [ $version = 4 ] && anywhere=192.0.2.77 || anywhere=2001:db8:ffff::77
    save "ipv$version-routes" list "-$version" route show table all
    save "ipv$version-rules" if_supported list "-$version" rule
    save "ipv$version-answers" answers "ipv$version-routes.txt" "$anywhere"
done
save about about
save ruleset ruleset
save ipsets ipsets
for family in ip ip6; do
    for backend in nft legacy; do
        save "${family}tables-$backend" iptables_rules "$family" "$backend"
    done
done
cat >scenario.toml <<'END'
# `kbench run FOLDER` measures this router. docs/scenarios.md explains the keys.
snapshot = "."
function = "netif_receive_skb_list"
pattern = ["random", "zipf"]  # or your own traffic, as "trace:capture.pcap"
samples = 10_000
# direction = "out"  # or "in", for the replies. The default is both
# iif = "eth0"  # the link on the inside, by which the flows come in
# what_if = ["objects", "inline", "no-firewall", "lose:eth1"]
END
[ $# = 1 ] || tar -c ./*
