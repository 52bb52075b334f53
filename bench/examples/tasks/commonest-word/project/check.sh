#!/bin/sh
set -e
[ "$(echo 'The cat and the hat' | sh commonest.sh)" = "the" ]
[ "$(echo 'b a' | sh commonest.sh)" = "a" ]
