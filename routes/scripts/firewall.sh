# An nftables ruleset that every packet passes. No rule matches, so each packet meets them all.
# MATCH is rules, set or conntrack. RULES is the number of rules, or of the addresses in the set.
if [ "$KBENCH_FAMILY" = ipv4 ]; then
    header=ip
    address() { address="198.18.$(($1 / 256)).$(($1 % 256))"; }
else
    header=ip6
    address() { address="2001:2::$(($1 / 256)):$(($1 % 256))"; }
fi
case $MATCH in
rules | set | conntrack) ;;
*) echo "MATCH is \"$MATCH\", and must be rules, set or conntrack." && exit 1 ;;
esac
if [ "$MATCH" = rules ] && [ "$RULES" = 0 ]; then
    exit  # with no ruleset at all
fi
{
    echo "table inet filter {"
    echo "set blocked { type ${KBENCH_FAMILY}_addr; }"
    echo "chain forward { type filter hook forward priority 0; }"
    echo "}"
    case $MATCH in
    conntrack) echo "add rule inet filter forward ct state invalid drop" ;;
    set) echo "add rule inet filter forward $header daddr @blocked drop" ;;
    esac
    for ((n = 1; n <= RULES; n++)); do
        address $n
        if [ "$MATCH" = set ]; then
            echo "add element inet filter blocked { $address }"
        else
            echo "add rule inet filter forward $header saddr $address drop"
        fi
    done
} | nft --file -
