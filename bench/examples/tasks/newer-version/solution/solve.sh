#!/bin/sh
sed -i -f - newer.sh <<'EDIT'
s/| sort /| sort -t. -k1,1n -k2,2n -k3,3n /
EDIT
