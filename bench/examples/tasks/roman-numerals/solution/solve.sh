#!/bin/sh
sed -i -f - roman.awk <<'EDIT'
s/total += at(i)/total += at(i) < at(i + 1) ? -at(i) : at(i)/
EDIT
