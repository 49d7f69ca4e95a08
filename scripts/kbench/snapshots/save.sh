# Saves this router for kbench, and changes nothing. Run it as root. It needs iproute2 5.3 or later.
# It writes a tar archive to standard output, or fills the folder that it is given.
set -eu
export LC_ALL=C PATH="$PATH:/usr/sbin:/sbin"
folder=${1:-$(mktemp -d)}
[ $# = 1 ] || trap 'rm -r "$folder"' EXIT
cd "$folder"

# The last line shows that a file is whole.
save() {
    file=$1.txt
    shift
    [ -e "$file" ] || { "$@"; echo '# end'; } >"$file"
}
list() { ip -Numeric -oneline "$@"; }
if_supported() { "$@" 2>/dev/null || true; }
# Asking about a part of the kernel would load its module.
in_kernel() { grep -qw "$1" /proc/kallsyms; }

about() {
    echo "kernel $(uname -r)"
    echo "cpu $(sed -n 's/^model name[^:]*: //p' /proc/cpuinfo | head -n 1)"
    echo "iptables $(if_supported cat /proc/net/ip_tables_names /proc/net/ip6_tables_names | wc -l)"
    [ ! -d /proc/sys/net/mpls ] || echo "mpls $(list -M route | wc -l)"
    ! in_kernel xfrm_user_rcv_msg || echo "ipsec $(list xfrm policy list nosock | wc -l)"
    ! in_kernel nft_do_chain || command -v nft >/dev/null || echo "unread 1"
}
ruleset() {
    ! in_kernel nft_do_chain || ! command -v nft >/dev/null || nft --stateless list ruleset
}
sysctls() (
    cd /proc/sys/net
    if_supported grep -H . ipv[46]/fib_multipath_hash_policy ipv[46]/fib_multipath_hash_fields \
        ipv4/fib_multipath_use_neigh ipv4/nexthop_compat_mode ipv4/ip_early_demux \
        ipv[46]/conf/*/forwarding ipv[46]/conf/*/ignore_routes_with_linkdown \
        ipv4/conf/*/rp_filter ipv4/conf/*/accept_local ipv4/conf/*/src_valid_mark \
        ipv4/conf/*/send_redirects
)
# The kernel's own answers for some routes of each table: an address, its VRF's index, the route.
answers() {
    awk -v step=$(($(wc -l <"$1") / 250 + 1)) '
        function after(word) { for (i = 1; i < NF; i++) if ($i == word) return $(i + 1) }
        FILENAME == "links.txt" { if (/\\ +vrf table/) vrf[after("table")] = $1 + 0; next }
        { address = $1 ~ /^[0-9]+$/ ? $2 : $1; sub(/\/.*/, "", address); table = after("table") }
        address !~ /[.:]/ || address ~ /^(fe80|ff00):/ || table == 255 { next }
        FNR % step == 0 || (seen[table]++ < 10 && firsts++ < 250) { print address, vrf[table] + 0 }
    ' links.txt "$1" | while read -r address vrf; do
        [ "$vrf" = 0 ] && by= || by="oif if$vrf"
        printf '%s\n' "$address $vrf $(list route get fibmatch "$address" $by 2>&1 | head -n 1)"
    done
}

save about about
save links list -details link
save addresses list address
save neighbours list neighbour
save next-hops if_supported list nexthop
save sysctls sysctls
save ruleset ruleset
for version in 4 6; do
    save "ipv$version-routes" list "-$version" route show table all
    save "ipv$version-rules" if_supported list "-$version" rule
    save "ipv$version-answers" answers "ipv$version-routes.txt"
done
cat >scenario.toml <<'END'
# `kbench run FOLDER` measures this router. docs/scenarios.md explains the keys.
snapshot = "."
function = "netif_receive_skb_list"
pattern = ["random", "zipf"]  # or your own traffic, as "trace:capture.pcap"
samples = 10_000
# iif = "eth0"  # the link by which the packets come in
# what_if = ["objects", "inline", "no-firewall", "lose:eth1"]
END
[ $# = 1 ] || tar -c ./*
