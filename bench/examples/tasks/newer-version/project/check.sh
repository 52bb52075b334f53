#!/bin/sh
set -e
[ "$(sh newer.sh 1.9.0 1.10.0)" = "1.10.0" ]
