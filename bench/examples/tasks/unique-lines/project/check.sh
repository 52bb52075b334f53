#!/bin/sh
set -e
[ "$(printf 'b\na\nb\n' | sh unique.sh | xargs)" = "b a" ]
