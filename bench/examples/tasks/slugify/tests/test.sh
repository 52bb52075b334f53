#!/bin/sh
echo 0 >/logs/verifier/reward.txt
set -ex
[ "$(sh slug.sh 'Hello, World!')" = "hello-world" ]
[ "$(sh slug.sh '(Draft) Q3 -- plans')" = "draft-q3-plans" ]
[ "$(sh slug.sh plain)" = "plain" ]
echo 1 >/logs/verifier/reward.txt
