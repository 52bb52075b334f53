#!/bin/sh
echo 0 >/logs/verifier/reward.txt
set -ex
[ "$(printf 'z\ny\nz\nx\ny\n' | sh unique.sh | xargs)" = "z y x" ]
[ "$(seq 3 | sh unique.sh | xargs)" = "1 2 3" ]
echo 1 >/logs/verifier/reward.txt
