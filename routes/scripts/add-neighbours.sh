# Adds KBENCH_SIZE permanent neighbours to the link lan. Their addresses are scattered, since
# consecutive ones fill the kernel's hash table well or badly, as its random seed has it.
seq "$KBENCH_SIZE" | awk -v family="$KBENCH_FAMILY" '{
    n = $1 * ($1 + 1) / 2 % 2^24 * 40503 % 2^24
    form = family == "ipv4" ? "10.%d.%d.%d" : "2001:db8::%x:%x:%x"
    address = sprintf(form, n / 65536, n / 256 % 256, n % 256)
    print "neighbour add", address, "dev lan lladdr 02:00:00:00:00:01"
}' | ip -batch -
