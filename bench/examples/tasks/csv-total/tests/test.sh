#!/bin/sh
echo 0 >/logs/verifier/reward.txt
set -ex
[ "$(printf 'c,a\nRENT,9\nFood,2\nrent,1\n' | awk -f total.awk | xargs)" = "food 2 rent 10" ]
[ "$(echo c,a | awk -f total.awk)" = "" ]
echo 1 >/logs/verifier/reward.txt
