#!/bin/sh
sed -i -f - total.awk <<'EDIT'
s/sum\[$1]/sum[tolower($1)]/
EDIT
