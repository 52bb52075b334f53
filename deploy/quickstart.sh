#!/usr/bin/env bash
# Installs what is missing, builds build/boxfleet, and runs the demo.
set -euo pipefail
cd "$(dirname "$0")/.."
# shellcheck source=deploy/prepare.sh
. deploy/prepare.sh

install_listed deploy/packages.txt
ensure_docker
build build
say "Running build/boxfleet demo"
with_docker build/boxfleet demo "$@"
