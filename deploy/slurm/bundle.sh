#!/usr/bin/env bash
# Packs a built boxfleet with its libraries, so that it runs on a Linux of the same architecture
# where nothing can be installed, such as a cluster. See docs/slurm.md.
#
#   deploy/slurm/bundle.sh boxfleet.tar.gz [PROGRAM]      (default: build/boxfleet)
set -euo pipefail

fail() {
    echo "error: $*" >&2
    exit 2
}

# The cluster's C library may be older than ours, so the bundle has that and its loader too.
copy_program() {
    local libraries loader
    libraries=$(ldd "$program") || fail "$program is not a built boxfleet"
    loader=$(awk '$1 ~ /^\// { print $1 }' <<<"$libraries")
    awk '$2 == "=>" { print $3 }' <<<"$libraries" | xargs cp --dereference -t "$top/lib"
    strip --strip-debug -o "$top/lib/program" "$program"
    # ps and top show the loader's name.
    cp --dereference "$loader" "$top/lib/boxfleet"
}

write_launcher() {
    cat >"$top/bin/boxfleet" <<'END'
#!/bin/sh
# Starts boxfleet on the libraries in ../lib. The programs that boxfleet runs keep the system's.
BOXFLEET_LAUNCHER=$(readlink -f "$0")
export BOXFLEET_LAUNCHER
lib=${BOXFLEET_LAUNCHER%/bin/*}/lib
# The bundled libcurl looks for certificate authorities only where Debian keeps them.
for file in /etc/ssl/certs/ca-certificates.crt /etc/pki/tls/certs/ca-bundle.crt /etc/ssl/ca-bundle.pem; do
    [ -n "${SSL_CERT_FILE:-}" ] || [ ! -r "$file" ] || export SSL_CERT_FILE="$file"
done
exec "$lib/boxfleet" --library-path "$lib" "$lib/program" "$@"
END
    chmod 755 "$top/bin/boxfleet"
}

[[ $# -ge 1 && $# -le 2 && $1 != -* ]] || fail "name the file to write, such as boxfleet.tar.gz"
here=$(dirname "$(realpath "$0")")
program=${2:-$here/../../build/boxfleet}
[ -x "$program" ] || fail "$program does not exist; build it with deploy/quickstart.sh"
busybox=$(type -P busybox) || fail "the demo needs BusyBox; install busybox-static"

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
top=$work/boxfleet
mkdir -p "$top"/{bin,lib,slurm}
copy_program
write_launcher
cp "$busybox" "$top/bin/"
cp "$here"/{experiment,workers}.sh "$top/slurm/"
cp "$here/../../LICENSE" "$top/"
tar -C "$work" --owner 0 --group 0 -czf "$1" boxfleet
echo "Wrote $1. Unpack it on the cluster, and put its boxfleet/bin on PATH."
