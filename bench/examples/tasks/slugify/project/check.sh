#!/bin/sh
set -e
[ "$(sh slug.sh 'Hello, World!')" = "hello-world" ]
