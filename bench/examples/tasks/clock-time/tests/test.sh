#!/bin/sh
echo 0 >/logs/verifier/reward.txt
set -ex
[ "$(sh clock.sh 3725)" = "1:02:05" ]
[ "$(sh clock.sh 0)" = "0:00:00" ]
[ "$(sh clock.sh 90061)" = "25:01:01" ]
echo 1 >/logs/verifier/reward.txt
