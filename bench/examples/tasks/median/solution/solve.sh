#!/bin/sh
sed -i -f - median.sh <<'EDIT'
s|print v.*] }|print (v[int((NR + 1) / 2)] + v[int(NR / 2) + 1]) / 2 }|
EDIT
