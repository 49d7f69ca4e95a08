# What the scripts about small-router.sh share. "${lan}2" is an address, and "${lan}0/$length" a prefix.
if [ "$KBENCH_FAMILY" = ipv4 ]; then
    ip="ip -4" length=24 nodad='' group=224.0.0.1
    lan=10.1.0. wan=10.2.0. spare=10.3.0. far=10.4.0. other=10.5.0. nowhere=10.6.0.
else
    ip="ip -6" length=64 nodad=nodad group=ff02::1
    lan=2001:db8:1:: wan=2001:db8:2:: spare=2001:db8:3:: far=2001:db8:4:: other=2001:db8:5::
    nowhere=2001:db8:6::
fi
settings=/proc/sys/net/$KBENCH_FAMILY

# Prints its argument in the family that is named, and nothing in the other.
only() { if [ "$KBENCH_FAMILY" = "$1" ]; then echo "$2"; fi; }

# Gives ip the requests on standard input, once for each round. What it prints is left in $printed.
ask() {
    local requests round all=''
    read -rd '' requests || true
    for ((round = 0; round < KBENCH_SIZE; round++)); do all+=$requests$'\n'; done
    printed=$($ip "$@" -batch - <<<"$all" 2>&1) || [ "$1" = -force ] || fail "$printed"
}

fail() { echo "$1"; exit 1; }

# Fails unless $printed has each of these texts.
expect() {
    local text
    for text; do
        [[ $printed == *"$text"* ]] || fail "$printed"$'\n'"That should have had \"$text\"."
    done
}
