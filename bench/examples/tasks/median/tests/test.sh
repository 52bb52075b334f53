#!/bin/sh
echo 0 >/logs/verifier/reward.txt
set -ex
[ "$(seq 10 | sh median.sh)" = "5.5" ]
[ "$(printf '9\n100\n10\n' | sh median.sh)" = "10" ]
[ "$(echo 7 | sh median.sh)" = "7" ]
echo 1 >/logs/verifier/reward.txt
