#!/bin/sh
set -e
[ "$(sh clock.sh 3725)" = "1:02:05" ]
