#!/bin/sh
echo 0 >/logs/verifier/reward.txt
set -ex
[ "$(sh leap.sh 1900)" = "no" ]
[ "$(sh leap.sh 2400)" = "yes" ]
[ "$(sh leap.sh 2024)" = "yes" ]
[ "$(sh leap.sh 2023)" = "no" ]
echo 1 >/logs/verifier/reward.txt
