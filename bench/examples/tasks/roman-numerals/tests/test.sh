#!/bin/sh
echo 0 >/logs/verifier/reward.txt
set -ex
[ "$(echo MCMXCIV | awk -f roman.awk)" = "1994" ]
[ "$(echo III | awk -f roman.awk)" = "3" ]
[ "$(echo IX | awk -f roman.awk)" = "9" ]
echo 1 >/logs/verifier/reward.txt
