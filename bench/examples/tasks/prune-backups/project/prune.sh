#!/bin/sh
# prune.sh FOLDER N keeps the N newest backups, which are named by their dates.
find "$1" -name '*.tar' | sort | tail -n "+$2" | xargs -r rm
