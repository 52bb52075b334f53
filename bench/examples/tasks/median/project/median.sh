#!/bin/sh
# Prints the median of the numbers on stdin, one a line.
sort -n | awk '{ v[NR] = $1 } END { print v[int((NR + 1) / 2)] }'
