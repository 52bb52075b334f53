#include "worker/runner/machine.h"

#include "base/files.h"
#include "base/units.h"
#include "worker/host/space.h"
#include "worker/sandbox/allocation.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { STALL_MS = 6000 };
#define SHORT_BYTES (128 * BF_MIB)
#define FULL_BYTES BF_MIB
#define CROWDED_IDLE_CPUS 0.5

void bf_machine_open(struct bf_machine *machine, const struct bf_worker_host *host)
{
    const struct bf_engine_facts *facts = &host->engine->facts;
    machine->signs.shares_signals = host->shares_signals;
    bf_allocation_open_memory(facts, &machine->allocation);
    if (bf_boxes_share_allocation(facts))
        sched_getaffinity(0, sizeof machine->cpus, &machine->cpus);
}

void bf_machine_read_kills(struct bf_machine *machine)
{
    int64_t kills = bf_read_counter("/proc", "vmstat", "oom_kill ");
    if (machine->load.now != 0 && kills != machine->oom_kills)
        machine->signs.oom_kill_at = bf_monotonic_ms();
    machine->oom_kills = kills;
}

void bf_machine_read_disks(struct bf_machine *machine, const struct bf_worker_host *host)
{
    int64_t disks[] = {bf_free_bytes(host->folder), bf_engine_free_bytes(&host->engine->facts)};
    for (size_t i = 0; i < BF_COUNT(disks); i++) {
        int64_t free = disks[i];
        int64_t fall = machine->free_bytes[i] != INT64_MAX ? machine->free_bytes[i] - free : 0;
        /* The same figure twice means that they are one disk. */
        if (fall > 0 && (i == 0 || free != machine->free_bytes[0]))
            machine->signs.written_bytes += fall;
        if (free < FULL_BYTES)
            machine->signs.full_at = bf_monotonic_ms();
        machine->free_bytes[i] = free;
        if (i == 0 || free < machine->signs.free_bytes)
            machine->signs.free_bytes = free;
    }
}

void bf_machine_notice_stall(struct bf_machine *machine, const struct bf_worker_host *host)
{
    int64_t now = bf_monotonic_ms();
    int64_t gap = now - machine->awake_at;
    if (machine->awake_at != 0 && (gap > STALL_MS || gap > host->box_patience_ms))
        machine->signs.woke_at = now;
    machine->awake_at = now;
}

bool bf_machine_lacks_disk(const struct bf_machine *machine)
{
    return machine->free_bytes[0] < 8 * BF_MIB || machine->free_bytes[1] < 128 * BF_MIB;
}

static int64_t available_memory(struct bf_machine *machine, const struct bf_worker_host *host)
{
    const char *parent = host->engine->facts.parent_cgroup;
    int64_t available = bf_read_counter("/proc", "meminfo", "MemAvailable:") * BF_KIB;
    /* The engine makes the parent with the first box, unless someone made it before. */
    if (parent != NULL && machine->parent.version == 0)
        bf_cgroup_open(BF_CGROUP_ROOT, parent, &machine->parent);
    const struct bf_cgroup *groups[] = {&machine->parent, &machine->allocation};
    for (size_t i = 0; i < BF_COUNT(groups); i++) {
        struct bf_counters counters;
        if (bf_cgroup_read_memory(groups[i], &counters) &&
            counters.limit - counters.used < available)
            available = counters.limit - counters.used;
    }
    return available;
}

/* A CPU's line of /proc/stat: user, nice, system, idle, waiting for disks, and more. Work
 * that is nice gives way to boxes, so it counts as idle. */
static int64_t idle_ticks(const cpu_set_t *cpus)
{
    BF_BUFFER text = {0};
    struct bf_err err;
    bf_file_read("/proc/stat", 16 * BF_MIB, &text, &err);
    bool all = CPU_COUNT(cpus) == 0;
    int64_t idle = 0;
    for (char *next = strstr(bf_buffer_text(&text), "\ncpu"); next != NULL;
         next = strstr(next, "\ncpu")) {
        size_t cpu = strtoul(next + strlen("\ncpu"), &next, 10);
        int64_t ticks[5];
        for (size_t i = 0; i < BF_COUNT(ticks); i++)
            ticks[i] = strtoll(next, &next, 10);
        if (all || CPU_ISSET(cpu, cpus))
            idle += ticks[1] + ticks[3] + ticks[4];
    }
    return idle;
}

void bf_machine_read(struct bf_machine *machine, const struct bf_worker_host *host)
{
    bf_machine_notice_stall(machine, host);
    bf_machine_read_kills(machine);
    bf_machine_read_disks(machine, host);
    struct bf_host_load *load = &machine->load;
    int64_t now = bf_monotonic_ms();
    load->memory_available = available_memory(machine, host);
    if (load->memory_available < SHORT_BYTES)
        machine->signs.short_at = now;

    int64_t idle = idle_ticks(&machine->cpus);
    int64_t stall = bf_read_full_stall("/proc/pressure", "memory");
    double seconds = (double)(now - load->now) / 1000;
    if (load->now == 0) {
        load->idle_cpus = (double)host->engine->facts.cpus;
    } else if (seconds > 0) {
        double weight = 1 - exp(-seconds / BF_LOAD_WINDOW_SECONDS);
        double idle_cpus =
            (double)(idle - machine->idle_ticks) / (double)sysconf(_SC_CLK_TCK) / seconds;
        double stalled = (double)(stall - machine->stall_microseconds) / 1e6 / seconds;
        if (idle_cpus < CROWDED_IDLE_CPUS)
            machine->signs.crowded_at = now;
        load->idle_cpus += weight * (idle_cpus - load->idle_cpus);
        load->memory_stall += weight * (stalled - load->memory_stall);
    }
    load->now = now;
    machine->idle_ticks = idle;
    machine->stall_microseconds = stall;
}

void bf_machine_free(struct bf_machine *machine)
{
    bf_cgroup_free(&machine->parent);
    bf_cgroup_free(&machine->allocation);
}
