#!/bin/sh
sed -i -f - luhn.awk <<'EDIT'
s/sum += digit/sum += digit > 9 ? digit - 9 : digit/
EDIT
