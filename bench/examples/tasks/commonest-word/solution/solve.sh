#!/bin/sh
sed -i -f - commonest.sh <<'EDIT'
s/sort -k1,1 /sort -k1,1nr -k2,2 /
EDIT
