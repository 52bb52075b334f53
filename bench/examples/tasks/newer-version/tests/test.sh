#!/bin/sh
echo 0 >/logs/verifier/reward.txt
set -ex
[ "$(sh newer.sh 1.10.0 1.9.0)" = "1.10.0" ]
[ "$(sh newer.sh 2.0.11 2.0.2)" = "2.0.11" ]
[ "$(sh newer.sh 9.9.9 10.0.0)" = "10.0.0" ]
echo 1 >/logs/verifier/reward.txt
