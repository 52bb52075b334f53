#!/bin/sh
set -e
[ "$(cd "$(mktemp -d)" && touch 01.tar 02.tar 03.tar && sh "$OLDPWD/prune.sh" . 2 && echo ./*)" = "./02.tar ./03.tar" ]
