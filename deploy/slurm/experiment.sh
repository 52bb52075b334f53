#!/usr/bin/env bash
#SBATCH --job-name=boxfleet-experiment
#SBATCH --ntasks-per-node=1
#SBATCH --open-mode=append
#
# Runs a whole experiment in one Slurm job: a scheduler on the first node, and a worker on each.
# FOLDER, on a file system that all nodes share, keeps the run. The same command goes on with it.
# See docs/slurm.md.
#
#   sbatch --nodes 4 --cpus-per-task 32 --mem 120G --time 8:00:00 \
#       experiment.sh FOLDER tasks/ --harness oracle [options of run]
#   sbatch ... experiment.sh FOLDER resume [options of resume]
set -euo pipefail

fail() {
    echo "error: $*" >&2
    exit 2
}

boxfleet() {
    command "$BOXFLEET_PROGRAM" "$@"
}

is_alive() {
    kill -0 "$1" 2>/dev/null
}

# Slurm's signal may end the sleep too.
pause() {
    sleep 0.5 || true
}

# Two jobs on one folder would pay for each trial twice. Locks do not hold on every shared file
# system, but a link can be made only once, so each job makes the next one in FOLDER/jobs.
claim_folder() {
    local number=1 active
    previous=
    while [ -L "$folder/jobs/$number" ]; do
        previous=$(readlink "$folder/jobs/$number")
        number=$((number + 1))
    done
    active=$(squeue --me --all --noheader --states running,suspended,completing --format %A)
    if [ "${previous%.*}" != "$SLURM_JOB_ID" ] && grep -qxF "${previous%.*}" <<<"${active:-none}"; then
        fail "job ${previous%.*} is using $folder; submit with --dependency afterany:${previous%.*}"
    fi
    claim=$SLURM_JOB_ID.$RANDOM$RANDOM
    ln -sT "$claim" "$folder/jobs/$number" || fail "another job has just begun to use $folder"
}

# The database must be on a local disk. If the last job was killed on this very node, its state is
# newer than the backup. Any older state is out of date, and may hold keys.
open_state() {
    local mine=${BOXFLEET_SLURM_DISK:-/var/tmp}/boxfleet-slurm-$UID link
    [ -d "$mine" ] || mkdir -m 700 "$mine" || true
    if [ -L "$mine" ] || [ ! -O "$mine" ]; then
        fail "$mine is missing, a link or not yours; set BOXFLEET_SLURM_DISK to a folder on each node's own disk"
    fi
    state=$mine/scheduler-$claim
    if [ -f "$mine/scheduler-$previous/boxfleet.db" ]; then
        mv "$mine/scheduler-$previous" "$state"
    elif [ -f "$folder/backup/boxfleet.db" ]; then
        boxfleet restore "$folder/backup" --home "$state"
    else
        mkdir -m 700 "$state"
    fi
    for link in "$folder"/jobs/*; do
        [ "$(readlink "$link")" = "$claim" ] || rm -rf "$mine/scheduler-$(readlink "$link")"
    done
}

launch_scheduler() {
    "$BOXFLEET_PROGRAM" scheduler --home "$state" --listen "0.0.0.0:$1" 2>>"$state/log" &
    scheduler=$!
}

# Slurm's signal may stop the scheduler too, and the workers then still have results to deliver.
revive_scheduler() {
    is_alive "$scheduler" || launch_scheduler "$port"
}

start_scheduler() {
    local address
    : >"$state/log"
    launch_scheduler 0
    until port=$(sed -n 's/.*listening on [^;]*:\([0-9]*\);.*/\1/p' "$state/log") && [ -n "$port" ]; do
        is_alive "$scheduler" || fail "the scheduler did not start: $(cat "$state/log")"
        pause
    done
    address=$(sinfo --noheader --Node --nodes "$SLURMD_NODENAME" --format %o | sed -n 1p)
    export BOXFLEET_SCHEDULER=https://$address:$port BOXFLEET_HOME=$state/client
    BOXFLEET_TOKEN=$(cat "$state/client.token")
    export BOXFLEET_TOKEN
    install -m 600 "$state/client.token" "$state/worker.token" "$folder/"
    echo "$BOXFLEET_SCHEDULER" >"$folder/scheduler"
}

# An idle worker stays, because the job keeps its node and the run may need that node later.
start_workers() {
    env -u BOXFLEET_TOKEN BOXFLEET_SLURM_HEAD="$SLURMD_NODENAME" BOXFLEET_WORKER_EXIT_WHEN_IDLE=0 \
        bash -c "$(boxfleet slurm script)" workers.sh --token-file "$folder/worker.token" &
    workers=$!
}

check_workers() {
    is_alive "$workers" || fail "the workers have exited; see their errors above"
}

# The folder's only run, if it has one yet.
find_run() {
    boxfleet ls --json | sed -n 's/.*"run": *"\([^"]*\)".*/\1/p'
}

check_arguments() {
    if [ "${1:-}" = resume ]; then
        [ -n "$run" ] || fail "$folder has no run to resume"
    elif [ -z "$run" ]; then
        printf '%q\n' "$@" >"$folder/arguments"
    elif ! printf '%q\n' "$@" | cmp -s - "$folder/arguments"; then
        fail "$folder has a run with other arguments; give it 'resume', or name another folder"
    fi
}

# The next job of a chain must not restart a run that was cancelled, or that stopped early with its
# verdict. Resuming the second would turn early stopping off, and pay for every remaining trial.
was_stopped_on_purpose() {
    [[ -n $run && $(boxfleet status "$run" --json) =~ \"reason\":\ *\"(decided|user)\" ]]
}

submit() {
    # With a host in sight, a task that is too large for the job is refused, and does not wait.
    until boxfleet hosts --json | grep '"joined": *true' >/dev/null; do
        check_workers
        pause
    done
    # The workers read a shared image store themselves. A client that saw it would upload every
    # image, and each would be copied into the backup and out again.
    local -x BOXFLEET_WORKER_IMAGE_STORE=
    if [ -z "$run" ]; then
        boxfleet run "$@" --detach >/dev/null &
    elif [ "$1" = resume ]; then
        boxfleet resume "$run" "${@:2}" --detach >/dev/null &
    else
        boxfleet resume "$run" --detach >/dev/null &
    fi
    local client=$!
    while is_alive $client; do
        check_workers
        pause
    done
    wait $client
    run=$(find_run)
}

back_up() {
    local said
    revive_scheduler
    said=$(boxfleet backup "$folder/backup/" 2>&1) && return 0
    echo "warning: the backup failed: $said" >&2
    return 1
}

# Succeeds once no host has had a box, and the run has not changed, for $idle seconds.
is_stalled() {
    local hosts change
    if ! hosts=$(boxfleet hosts --json) || [[ $hosts =~ \"boxes\":\ *[1-9] ]] ||
        ! change=$(boxfleet status "$run" --json | grep -o '"seq": *[0-9]*'); then
        change=busy-$SECONDS
    fi
    [ "$change" = "${last_change:-}" ] || last_change=$change changed_at=$SECONDS
    [ $((SECONDS - changed_at)) -ge "$idle" ]
}

# Workers take no trial that would outlast the job, so that is the usual cause.
give_up() {
    echo "No trial could start for $idle seconds, so the job ends."
    boxfleet status "$run" --json | sed -n 's/.*"waiting": *"\([^"]*\)".*/The reason: \1./p'
    echo "Submit the job again to continue. Its --time must be over a trial's timeouts plus" \
        "${BOXFLEET_SLURM_MARGIN:-300} seconds."
    exit 1
}

# Until the run has ended, or cannot continue in this job.
follow() {
    local due=0 look=0
    "$BOXFLEET_PROGRAM" wait "$run" &
    follower=$!
    while is_alive $follower && is_alive "$workers"; do
        revive_scheduler
        if [ $SECONDS -ge $due ]; then
            back_up || true
            due=$((SECONDS + interval))
        fi
        if [ $SECONDS -ge $look ]; then
            ! is_stalled || give_up >&2
            look=$((SECONDS + idle / 4 + 1))
        fi
        pause
    done
}

# Slurm kills the job KillWait seconds after its signal, so what matters most comes first.
finish() {
    local code=$? patience=$((SECONDS + 10))
    trap : "${signals[@]}"
    set +e
    kill "$follower" 2>/dev/null
    scancel --quiet --signal TERM "$SLURM_JOB_ID"
    # A scheduler that had the signal may still be on its way out.
    kill "$scheduler" 2>/dev/null
    wait "$scheduler"
    back_up
    while is_alive "$workers" && [ $SECONDS -lt $patience ]; do
        revive_scheduler
        pause
    done
    if ! back_up && ! back_up; then
        echo "error: the newest results are only in $state on $SLURMD_NODENAME" >&2
        exit 1
    fi
    if [ -n "$run" ]; then
        boxfleet export "$run" --out "$folder/results.jsonl"
        boxfleet report "$run" --html "$folder/report.html" >/dev/null
        # The job is over, so the scheduler's reason for a wait would only say that the workers left.
        boxfleet status "$run" | sed -e '1s/: running,/: unfinished,/' -e '/^The next trial/d'
    fi
    kill "$scheduler" 2>/dev/null
    wait "$scheduler"
    rm -rf "$state" "$folder"/{scheduler,client.token,worker.token}
    exit "$code"
}

[ -n "${SLURM_JOB_ID:-}" ] || fail "submit this with sbatch; its first lines show how"
[[ $# -ge 2 && $1 != -* ]] || fail "give a folder for the results, and then the arguments of 'boxfleet run'"
interval=${BOXFLEET_SLURM_BACKUP:-30}
[[ $interval =~ ^[1-9][0-9]*$ ]] || fail "BOXFLEET_SLURM_BACKUP is '$interval'; give it in seconds, such as 30"
idle=${BOXFLEET_SLURM_IDLE:-120}
[[ $idle =~ ^[1-9][0-9]*$ ]] || fail "BOXFLEET_SLURM_IDLE is '$idle'; give it in seconds, such as 120"
BOXFLEET_PROGRAM=$(type -P "${BOXFLEET_PROGRAM:-boxfleet}") ||
    fail "boxfleet is not found; put it on PATH, or set BOXFLEET_PROGRAM to its path"
export BOXFLEET_PROGRAM BOXFLEET_WORKER_ENGINE=${BOXFLEET_WORKER_ENGINE:-direct}
# The fleet is this job's alone, so a task gets the network that it would get on one machine.
export BOXFLEET_WORKER_NETWORK=${BOXFLEET_WORKER_NETWORK:-1}
unset BOXFLEET_SCHEDULER BOXFLEET_TOKEN
if [ -e "$1" ] && [ ! -d "$1/jobs" ] && [ -n "$(ls -A "$1")" ]; then
    fail "$1 has other files; the first argument is a new folder for the results"
fi
mkdir -p "$1/jobs"
folder=$(realpath "$1")
shift

claim_folder
open_state
start_scheduler
run=$(find_run) workers='' follower='' signals=(TERM INT HUP USR1 USR2)
trap finish EXIT
trap 'echo "The job was signalled. Submit it again to continue." >&2; exit 1' "${signals[@]}"
check_arguments "$@"
if [ "$1" != resume ] && was_stopped_on_purpose; then
    echo "The run was stopped on purpose. To run its other trials, submit: experiment.sh $folder resume"
    exit 0
fi
start_workers
submit "$@"
follow
if is_alive "$follower"; then
    echo "The workers exited before the run ended. Submit the job again to resume it." >&2
    exit 1
fi
wait "$follower"
