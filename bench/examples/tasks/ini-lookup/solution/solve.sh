#!/bin/sh
sed -i -f - lookup.awk <<'EDIT'
s/{ if (\(.*\)) inside = 1 }/{ inside = \1 }/
EDIT
