# Makes requests that the kernel must refuse, in KBENCH_SIZE rounds.
. ./words.sh
read -rd '' requests <<END || true
route add ${far}0/$length via ${wan}2
route add ${spare}0/$length via ${nowhere}2
route add ${spare}0/$length via ${wan}2 dev lan
route add ${spare}0/$length via ${wan}2 src ${nowhere}1
route add ${spare}0/$length nexthop via ${wan}2 nexthop via ${nowhere}2
route add ${spare}0/$length nhid 77
route add ${spare}0/$length via $group dev wan onlink
route change ${spare}0/$length via ${wan}2
route delete ${spare}0/$length
route get ${nowhere}7
rule delete fwmark 2 table 100
rule add pref 9 goto 8
nexthop add id 2 via ${wan}3 dev wan
nexthop add id 7 via ${nowhere}2 dev wan
nexthop delete id 77
address add ${lan}1/$length dev lan
address delete ${spare}1/$length dev lan
END
ask -force <<<"$requests"
mapfile -t lines <<<"$requests"
for ((line = 1; line <= ${#lines[@]}; line++)); do
    [[ $printed$'\n' == *"Command failed -:$line"$'\n'* ]] || fail "The kernel took: ${lines[line - 1]}"
done
