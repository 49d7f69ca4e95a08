# Makes the link lan, and gives it KBENCH_SIZE addresses.
. ./link.sh
seq "$KBENCH_SIZE" | awk -v family="$KBENCH_FAMILY" '{
    form = family == "ipv4" ? "10.%d.%d.%d/32" : "2001:db8::%x:%x:%x/128 nodad"
    printf "address add " form " dev lan\n", $1 / 65536, $1 / 256 % 256, $1 % 256
}' | ip -batch -
