#!/bin/sh
# Turns a title into a part of a URL.
echo "$1" | tr '[:upper:]' '[:lower:]' | sed 's/[^a-z0-9]/-/g'
