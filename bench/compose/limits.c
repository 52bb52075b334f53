/* A service's CPUs, memory, processes and GPUs, each of which Compose spells in two ways. */
#include "bench/compose/reader.h"

#include "base/text.h"
#include "base/units.h"

#include <math.h>

static double read_cpus(const struct bf_section *section)
{
    double cpus = bf_section_number(section, "cpus", 0, 4096, 0);
    return cpus > 0 ? fmax(cpus, 0.01) : 0;
}

static int64_t read_memory(const struct bf_section *section, const char *key)
{
    int64_t bytes = bf_compose_bytes(section, key);
    if (bytes > 0 && bytes < 6 * BF_MIB)
        bf_section_fault(section, key, "is below Docker's minimum of 6m; give a unit, as in 512m");
    return bytes;
}

static int64_t read_processes(const struct bf_section *section, const char *key)
{
    return (int64_t)fmax(bf_section_number(section, key, -1, 1 << 22, 0), 0);
}

/* A box gets whole devices that the scheduler chooses, so "all" of them means one. */
static int64_t read_gpus(const struct bf_section *section, const char *key)
{
    if (bf_same(bf_node_text(section->map, key), "all"))
        return 1;
    const struct bf_node *list = bf_section_list(section, key);
    int64_t gpus = 0;
    for (size_t i = 0; i < list->count; i++) {
        struct bf_section device = bf_section_item(section, list, i);
        bf_compose_check_keys(&device, KEYS("driver", "count", "device_ids", "capabilities"));
        (void)bf_section_choice(&device, "driver", KEYS("nvidia"), 0);
        size_t named = bf_section_list(&device, "device_ids")->count;
        gpus += bf_same(bf_node_text(device.map, "count"), "all")
                    ? 1
                    : (int64_t)bf_section_number(&device, "count", 0, 64, fmax((double)named, 1));
    }
    return gpus;
}

void bf_compose_read_limits(const struct bf_section *service, struct bf_sidecar *out)
{
    struct bf_section deploy = bf_section_child(service, "deploy");
    struct bf_section resources = bf_section_child(&deploy, "resources");
    struct bf_section limits = bf_section_child(&resources, "limits");
    struct bf_section reserved = bf_section_child(&resources, "reservations");
    bf_compose_check_keys(&deploy, KEYS("resources", "replicas", "labels"));
    bf_compose_check_keys(&resources, KEYS("limits", "reservations"));
    bf_compose_check_keys(&limits, KEYS("cpus", "memory", "pids"));
    bf_compose_check_keys(&reserved, KEYS("cpus", "memory", "devices"));
    (void)bf_section_choice(&deploy, "replicas", KEYS("1"), 0);

    out->limits.cpus = read_cpus(bf_section_has(&limits, "cpus") ? &limits : service);
    out->limits.memory_bytes = bf_section_has(&limits, "memory")
                                   ? read_memory(&limits, "memory")
                                   : read_memory(service, "mem_limit");
    out->limits.processes = bf_section_has(&limits, "pids") ? read_processes(&limits, "pids")
                                                            : read_processes(service, "pids_limit");
    bool reserves = bf_section_has(&reserved, "devices");
    const char *key = reserves ? "devices" : "gpus";
    out->limits.gpus = read_gpus(reserves ? &reserved : service, key);
    if (out->limits.gpus > 0 && !bf_same(out->name, BF_MAIN_SERVICE))
        bf_section_fault(reserves ? &reserved : service, key,
                         "asks for a GPU, which only main can have; move that work "
                         "there, " BF_COMPOSE_LEAVE_OUT);
}
