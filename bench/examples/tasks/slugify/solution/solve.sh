#!/bin/sh
sed -i -f - slug.sh <<'EDIT'
s|]/-/g|]/-/g; s/--*/-/g; s/^-//; s/-$//|
EDIT
