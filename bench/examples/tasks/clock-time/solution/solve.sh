#!/bin/sh
sed -i -f - clock.sh <<'EDIT'
s|%d:%d:%d|%d:%02d:%02d|; s|$1 / 60|$1 / 60 % 60|
EDIT
