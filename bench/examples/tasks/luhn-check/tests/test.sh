#!/bin/sh
echo 0 >/logs/verifier/reward.txt
set -ex
[ "$(echo 79927398713 | awk -f luhn.awk)" = "valid" ]
[ "$(echo 79927398710 | awk -f luhn.awk)" = "invalid" ]
[ "$(echo 59 | awk -f luhn.awk)" = "valid" ]
echo 1 >/logs/verifier/reward.txt
