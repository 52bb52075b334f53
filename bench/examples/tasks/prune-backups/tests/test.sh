#!/bin/sh
echo 0 >/logs/verifier/reward.txt
set -ex
[ "$(cd "$(mktemp -d)" && touch 07.tar 08.tar notes && sh "$OLDPWD/prune.sh" . 1 && echo ./*)" = "./08.tar ./notes" ]
[ "$(cd "$(mktemp -d)" && touch 01.tar && sh "$OLDPWD/prune.sh" . 5 && echo ./*)" = "./01.tar" ]
echo 1 >/logs/verifier/reward.txt
