#!/bin/sh
echo 0 >/logs/verifier/reward.txt
set -ex
[ "$(printf '[a]\n[b]\nk = 1\n' | awk -v section=a -v key=k -f lookup.awk)" = "" ]
[ "$(printf '[db-test]\nk=1\n[db]\nk=2\n' | awk -v section=db -v key=k -f lookup.awk)" = "2" ]
echo 1 >/logs/verifier/reward.txt
