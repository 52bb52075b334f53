#!/bin/sh
set -e
[ "$(echo XXIV | awk -f roman.awk)" = "24" ]
