#!/bin/bash
verdict=$(kbench check HEAD)
status=$?
echo "$verdict"
sed '/^$/Q' <<<"$verdict" | paste -s -d ' ' >&"$DESC_FD"
case $status in 0 | 1) exit $status ;; *) exit 250 ;; esac
