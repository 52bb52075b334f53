# shellcheck shell=bash
# Sourced by deploy/quickstart.sh and tests/run.sh: gets a Debian machine ready to build and run.

say() {
    printf '\n== %s\n' "$*" >&2
}

fail() {
    printf 'error: %s\n' "$*" >&2
    exit 1
}

as_root() {
    if [ "$(id -u)" = 0 ]; then
        "$@"
    elif command -v sudo >/dev/null; then
        sudo "$@"
    else
        fail "run this as root, or install sudo; it is needed for: $*"
    fi
}

# Installs those of the named Debian packages that are missing.
install_packages() {
    command -v dpkg-query >/dev/null ||
        fail "this script needs Debian or Ubuntu; elsewhere, install the equivalents of" \
            "deploy/packages.txt, then run: cmake -S . -B build && cmake --build build"
    local package missing=()
    for package in "$@"; do
        [ "$(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null)" = installed ] ||
            missing+=("$package")
    done
    [ ${#missing[@]} -gt 0 ] || return 0
    say "Installing ${missing[*]}"
    as_root apt-get update -qq
    as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends \
        -o DPkg::Lock::Timeout=300 "${missing[@]}" >/dev/null
}

# Installs the packages that these files name, one a line.
install_listed() {
    local packages
    mapfile -t packages < <(grep -hvE '^\s*(#|$)' "$@" | sort -u)
    install_packages "${packages[@]}"
}

docker_answers() {
    as_root docker info >/dev/null 2>&1
}

start_docker() {
    say "Starting Docker"
    if [ -d /run/systemd/system ]; then
        as_root systemctl start docker
    else
        as_root sh -c 'setsid dockerd >>/var/log/dockerd.log 2>&1 </dev/null &'
    fi
    for _ in $(seq 60); do
        docker_answers && return 0
        sleep 1
    done
    fail "Docker did not start; see 'journalctl -u docker' or /var/log/dockerd.log"
}

ensure_docker() {
    docker info >/dev/null 2>&1 && return 0
    [ -z "${DOCKER_HOST:-}" ] || fail "nothing answers at DOCKER_HOST=$DOCKER_HOST; start it, or unset that"
    command -v docker >/dev/null || install_packages docker.io apparmor
    docker_answers && return 0
    [ -x /usr/sbin/dockerd ] || command -v dockerd >/dev/null || install_packages docker.io apparmor
    docker_answers || start_docker
}

# Runs a command that needs Docker. Membership of the docker group amounts to root, so a user who
# lacks it gets it for this one command only.
with_docker() {
    if docker info >/dev/null 2>&1; then
        "$@"
        return
    fi
    say "$(id -un) may not use Docker, so this runs with the docker group through sudo." \
        "To use Docker without sudo: sudo usermod -aG docker $(id -un), then log in again."
    as_root setpriv --reuid "$(id -u)" --regid "$(id -g)" \
        --groups "$(id -G | tr ' ' ,),$(stat -c %g /var/run/docker.sock)" \
        env HOME="$HOME" PATH="$PATH" USER="$(id -un)" "$@"
}

# build FOLDER [cmake options]
build() {
    local folder=$1
    shift
    say "Building in $folder/"
    cmake -S . -B "$folder" --log-level=WARNING -DCMAKE_RULE_MESSAGES=OFF -DCMAKE_TARGET_MESSAGES=OFF "$@" >/dev/null
    cmake --build "$folder" --parallel "$(nproc)"
}
