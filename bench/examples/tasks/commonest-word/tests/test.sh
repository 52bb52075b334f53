#!/bin/sh
echo 0 >/logs/verifier/reward.txt
set -ex
[ "$(echo 'No, no: yes!' | sh commonest.sh)" = "no" ]
[ "$(echo 'pear fig pear fig kiwi' | sh commonest.sh)" = "fig" ]
echo 1 >/logs/verifier/reward.txt
