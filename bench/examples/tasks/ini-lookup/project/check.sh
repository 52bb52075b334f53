#!/bin/sh
set -e
[ "$(printf '[a]\n[b]\nk = 1\n' | awk -v section=a -v key=k -f lookup.awk)" = "" ]
