#!/bin/sh
set -e
[ "$(seq 4 | sh median.sh)" = "2.5" ]
[ "$(seq 3 | sh median.sh)" = "2" ]
