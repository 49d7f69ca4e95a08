# Adds, changes and deletes addresses, under routes that use them, in KBENCH_SIZE rounds.
. ./words.sh
if [ "$KBENCH_FAMILY" = ipv4 ]; then
    echo 1 >"$settings/conf/lan/promote_secondaries"
    joined=239.1.1.1/32 temporary=''
else
    echo 2 >"$settings/conf/lan/use_tempaddr"
    joined=ff05::1:3/128 temporary=mngtmpaddr
fi
ask <<END
address add ${spare}1/$length dev lan $nodad $temporary
address add ${spare}2/$length dev lan $nodad
address change ${spare}1/$length dev lan metric 7 valid_lft 900 preferred_lft 600 $nodad $temporary
route add ${nowhere}0/$length via ${wan}2 src ${wan}1
address add ${wan}7 peer ${nowhere}7 dev wan $nodad
address change ${wan}7 peer ${nowhere}7 dev wan metric 7 $nodad
address add $joined dev lan autojoin
address show dev lan
address delete $joined dev lan
address delete ${wan}7 peer ${nowhere}7 dev wan
address delete ${spare}1/$length dev lan
address delete ${spare}2/$length dev lan
route delete ${nowhere}0/$length
END
expect "${spare}1/$length metric 7" "autojoin"
$ip address add "${spare}9/$length" dev lan $nodad valid_lft 1 preferred_lft 1
sleep 2.5 # for that one to expire
printed=$($ip address show dev lan)
[[ $printed != *"$spare"* ]] || fail "An address should have gone: $printed"
