#!/bin/sh
sed -i -f - prune.sh <<'EDIT'
s/| sort /| sort -r /; s/"+$2"/"+$(($2 + 1))"/
EDIT
