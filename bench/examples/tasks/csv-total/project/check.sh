#!/bin/sh
set -e
[ "$(printf 'c,a\nFood,2\nfood,3\n' | awk -f total.awk)" = "food 5" ]
