#!/bin/sh
set -e
[ "$(echo 79927398713 | awk -f luhn.awk)" = "valid" ]
