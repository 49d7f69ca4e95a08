# KBENCH_SIZE neighbours on one link, beside an eighth as many other links, which have none.
. ./link.sh
. ./add-neighbours.sh
echo 1 >/proc/sys/net/ipv6/conf/default/disable_ipv6
seq -f 'link add spare%.0f group 7 up type dummy' $((KBENCH_SIZE / 8 + 1)) | ip -batch -
