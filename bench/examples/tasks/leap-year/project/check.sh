#!/bin/sh
set -e
[ "$(sh leap.sh 1900)" = "no" ]
[ "$(sh leap.sh 2000)" = "yes" ]
