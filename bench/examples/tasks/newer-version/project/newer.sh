#!/bin/sh
# Prints the newer of two versions of the form MAJOR.MINOR.PATCH.
printf '%s\n' "$1" "$2" | sort | tail -n 1
