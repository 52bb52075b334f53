#!/bin/sh
sed -i -f - unique.sh <<'EDIT'
s/^uniq$/awk "!seen[\\$0]++"/
EDIT
