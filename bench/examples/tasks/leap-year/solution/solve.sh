#!/bin/sh
sed -i -f - leap.sh <<'EDIT'
s/year % 4 == 0/year % 400 == 0 || (year % 4 == 0 \&\& year % 100 != 0)/
EDIT
