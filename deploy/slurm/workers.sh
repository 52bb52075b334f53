#!/usr/bin/env bash
#SBATCH --job-name=boxfleet
#SBATCH --ntasks-per-node=1
#SBATCH --no-kill
#
# Starts a boxfleet worker on each node of a Slurm allocation, with its boxes inside the job.
# See docs/slurm.md.
#
#   sbatch --nodes 4 --cpus-per-task 32 --mem 120G --time 8:00:00 \
#       workers.sh --scheduler https://head:7878 --token-file ~/worker.token [worker options]
set -euo pipefail

fail() {
    echo "error: $*" >&2
    exit 2
}

# Prints when the allocation ends, in seconds since 1970, or nothing if it has no limit.
allocation_end() {
    # The plain id of an array's last task stands for the whole array.
    local job=${SLURM_ARRAY_JOB_ID:+${SLURM_ARRAY_JOB_ID}_$SLURM_ARRAY_TASK_ID} answer
    answer=$(SLURM_TIME_FORMAT=%s squeue --noheader --jobs "${job:-$SLURM_JOB_ID}" --format '%l %e')
    case $answer in
    UNLIMITED\ *) ;;
    *\ [0-9]*) echo "${answer#* }" ;;
    *) fail "squeue gave no time limit for job $SLURM_JOB_ID, only '$answer'" ;;
    esac
}

# The seconds between Slurm's SIGTERM and its SIGKILL.
kill_wait() {
    scontrol show config | awk '$1 == "KillWait" { print $3 }'
}

allocated_mib() {
    if [ "${SLURM_MEM_PER_NODE:-0}" != 0 ]; then
        echo "$SLURM_MEM_PER_NODE"
    elif [ "${SLURM_MEM_PER_CPU:-0}" != 0 ]; then
        echo $((SLURM_MEM_PER_CPU * SLURM_CPUS_ON_NODE))
    else
        # With no amount named, the job's share of the node's memory is its share of the CPUs.
        sinfo --noheader --Node --nodes "$SLURMD_NODENAME" --format '%m %c' |
            awk -v cpus="$SLURM_CPUS_ON_NODE" 'NR == 1 { print int($1 * cpus / $2) }'
    fi
}

make_state_folder() {
    [ -d "$1" ] || mkdir -m 700 "$1" || [ -d "$1" ] ||
        fail "set BOXFLEET_SLURM_DISK to a folder that you can write on each node's own disk"
    if [ -L "$1" ] || [ ! -O "$1" ]; then
        fail "$1 on $SLURMD_NODENAME is a link, or not yours; set BOXFLEET_SLURM_DISK to another folder"
    fi
}

# Locks the lowest free slot of this node, for as long as the worker lives. Jobs that share a node
# so get different names, and a later job inherits an earlier one's cache and leftovers.
take_slot() {
    for ((slot = 1; ; slot++)); do
        exec 9>"$1/$SLURMD_NODENAME-$slot.lock"
        flock --nonblock --conflict-exit-code 75 9 && return
        [ $? = 75 ] || fail "cannot lock files in $1; set BOXFLEET_SLURM_DISK to a local disk"
    done
}

# start_worker END GRACE [worker options]. Each option overrides the variable that is set here.
start_worker() {
    local end=$1 grace=$2 slot mib
    local margin=${BOXFLEET_SLURM_MARGIN:-300} reserve_mib=256
    shift 2
    # experiment.sh runs the scheduler on this node.
    [ "${BOXFLEET_SLURM_HEAD:-}" != "$SLURMD_NODENAME" ] || reserve_mib=512
    export BOXFLEET_HOME=${BOXFLEET_SLURM_DISK:-/var/tmp}/boxfleet-slurm-$UID
    make_state_folder "$BOXFLEET_HOME"
    take_slot "$BOXFLEET_HOME"
    export BOXFLEET_WORKER_NAME=$SLURMD_NODENAME-$UID-$slot

    mib=$(allocated_mib)
    [ "$mib" -gt $reserve_mib ] ||
        fail "the job has $mib MiB on $SLURMD_NODENAME, and boxfleet reserves $reserve_mib MiB; raise --mem"
    export BOXFLEET_WORKER_CPUS=$SLURM_CPUS_ON_NODE BOXFLEET_WORKER_MEMORY=$((mib - reserve_mib))m
    # Slurm leaves this unset in a job with no GPUs, and the worker would then offer the node's.
    export CUDA_VISIBLE_DEVICES=${CUDA_VISIBLE_DEVICES-}
    export BOXFLEET_WORKER_ENGINE=${BOXFLEET_WORKER_ENGINE:-direct}
    # Docker's boxes are outside the job: only their limits keep them within the allocation, and
    # Slurm's signals miss them, so they may use some of the time until the worker is killed.
    if [[ $BOXFLEET_WORKER_ENGINE = docker || " $* " =~ \ --engine[\ =]docker\  ]]; then
        export BOXFLEET_WORKER_ADMIT=declared BOXFLEET_WORKER_GRACE=$grace
    fi

    if [ -n "$end" ]; then
        local left=$((end - $(date +%s)))
        [ $left -gt "$margin" ] ||
            fail "the job ends in $left s, within the margin of $margin s; raise --time"
        export BOXFLEET_WORKER_LIFETIME=$((left - margin))
    fi
    export BOXFLEET_WORKER_EXIT_WHEN_IDLE=${BOXFLEET_WORKER_EXIT_WHEN_IDLE:-5m}
    export BOXFLEET_WORKER_LABEL=${BOXFLEET_WORKER_LABEL:+$BOXFLEET_WORKER_LABEL,}slurm_job=$SLURM_JOB_ID
    exec "${BOXFLEET_PROGRAM:-boxfleet}" worker "$@"
}

[ -n "${SLURM_JOB_ID:-}" ] || fail "submit this with sbatch; its first lines show how"
[[ ${BOXFLEET_SLURM_MARGIN:-0} =~ ^(0|[1-9][0-9]*)$ ]] ||
    fail "BOXFLEET_SLURM_MARGIN is '$BOXFLEET_SLURM_MARGIN'; give it in seconds, such as 300"
command -v "${BOXFLEET_PROGRAM:-boxfleet}" >/dev/null ||
    fail "${BOXFLEET_PROGRAM:-boxfleet} is not found; put it on PATH, or set BOXFLEET_PROGRAM to its path"
end=$(allocation_end)
# Removing the boxes and delivering their results gets the rest of the time.
grace_ms=$(($(kill_wait) * 1000 / 6))

# Only the first node has a copy of this file, so the functions travel on the command line.
exec srun --export=ALL --nodes="$SLURM_JOB_NUM_NODES" --ntasks="$SLURM_JOB_NUM_NODES" --ntasks-per-node=1 \
    --whole --no-kill --kill-on-bad-exit=0 --wait=0 --mpi=none --label \
    bash -euo pipefail -c "$(declare -f); start_worker \"\$@\"" boxfleet "$end" "${grace_ms}ms" "$@"
