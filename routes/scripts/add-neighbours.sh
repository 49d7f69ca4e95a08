# Adds KBENCH_SIZE permanent neighbours to the link lan.
seq "$KBENCH_SIZE" | awk -v family="$KBENCH_FAMILY" '{
    form = family == "ipv4" ? "10.%d.%d.%d" : "2001:db8::%x:%x:%x"
    printf "neighbour add " form " dev lan lladdr 02:00:00:00:00:01\n", $1 / 65536, $1 / 256 % 256, $1 % 256
}' | ip -batch -
