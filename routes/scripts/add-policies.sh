# Adds KBENCH_SIZE IPsec policies.
seq "$KBENCH_SIZE" | awk '{
    printf "xfrm policy add src 10.%d.%d.%d dst 192.0.2.1 dir out action block\n", $1 / 65536, $1 / 256 % 256, $1 % 256
}' | ip -batch -
