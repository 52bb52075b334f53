#!/bin/sh
# Prints the commonest word on stdin, in lower case.
tr -cs '[:alpha:]' '\n' | tr '[:upper:]' '[:lower:]' | sort | uniq -c |
    sort -k1,1 | awk 'NR == 1 { print $2 }'
