#include "cli/worker_options.h"

#include "base/text.h"
#include "base/units.h"
#include "proto/job.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

const struct bf_option bf_worker_options[] = {
    {.name = "name", .value = "NAME", .help = "this host's name (default: its host name)"},
    {.name = "cpus", .value = "N", .help = "CPUs for boxes (default: all)"},
    {.name = "memory",
     .value = "SIZE",
     .help = "memory for boxes (default: all, minus a reserve for the host)"},
    {.name = "gpus",
     .value = "LIST",
     .help = "GPUs for boxes, as in 0,1 or none (default: CUDA_VISIBLE_DEVICES, or all)"},
    {.name = "disk",
     .value = "SIZE",
     .help = "space for images and snapshots (default: half of what is free)"},
    {.name = "admit",
     .value = "measured|declared",
     .help =
         "admit boxes by their measured usage, or by their declared limits (default: measured)"},
    {.name = "max-delay",
     .value = "TIME",
     .help = "discard and retry an attempt that a busy host slows to under half speed and delays "
             "by this much more (default: 2s)"},
    {.name = "label", .value = "KEY=VALUE", .help = "a label that jobs can ask for; may repeat"},
    {.name = "network", .help = "take jobs that ask for the open network"},
    {.name = "bridge",
     .value = "NAME",
     .help = "the engine's network for jobs with the open network (default: bridge)"},
    {.name = "no-firewall",
     .help = "let jobs with the open network reach this host, its private networks and each other"},
    {.name = "no-loopback",
     .help = "let no job reach this host's loopback or link-local addresses"},
    {.name = "engine",
     .value = "docker|direct|apptainer",
     .help = "what runs the boxes (default: docker)"},
    {.name = "runtime", .value = "NAME", .help = "the engine's runtime for boxes, such as runsc"},
    {.name = "cgroup-parent", .value = "PATH", .help = "put all boxes under this cgroup"},
    {.name = "exit-when-idle", .value = "TIME", .help = "exit after being idle for this long"},
    {.name = "lifetime",
     .value = "TIME",
     .help = "the time until the host goes away; jobs that could run past it are not accepted"},
    {.name = "grace",
     .value = "TIME",
     .help = "the grace period after SIGTERM, after which the boxes are stopped and their jobs "
             "requeued"},
    {0},
};

struct setting {
    const char *value; /* NULL if it was not given */
    char source[48];   /* the option or the variable, for messages */
};

static struct setting setting_of(const struct bf_arguments *arguments, const char *name)
{
    struct setting setting = {.value = bf_arguments_value(arguments, name)};
    bool given = bf_arguments_has(arguments, name);
    snprintf(setting.source, sizeof setting.source, given ? "--%s" : "BOXFLEET_WORKER_%s", name);
    if (given) {
        setting.value = setting.value != NULL ? setting.value : "1";
        return setting;
    }
    for (char *c = setting.source; *c != '\0'; c++)
        *c = (char)(*c == '-' ? '_' : toupper((unsigned char)*c));
    const char *variable = getenv(setting.source);
    setting.value = variable != NULL && *variable != '\0' ? variable : NULL;
    return setting;
}

static int read_size(struct setting setting, int64_t *bytes, struct bf_err *err)
{
    if (setting.value != NULL && bf_parse_size(setting.value, bytes, err) < 0)
        return bf_wrap(err, "%s", setting.source);
    if (setting.value != NULL && *bytes < BF_MIB)
        return bf_fail(err, BF_EINPUT, "%s: %s is under 1 MiB; give a unit, as in 8g",
                       setting.source, setting.value);
    return 0;
}

static int read_time(struct setting setting, double *seconds, struct bf_err *err)
{
    if (setting.value != NULL && bf_parse_duration(setting.value, seconds, err) < 0)
        return bf_wrap(err, "%s", setting.source);
    return 0;
}

/* Here 0 means at once, and in the configuration never. */
static int read_grace(struct setting setting, double *seconds, struct bf_err *err)
{
    if (read_time(setting, seconds, err) < 0)
        return -1;
    if (setting.value != NULL && *seconds == 0)
        *seconds = 0.001;
    return 0;
}

/* Each list holds the spellings of one answer, with spaces between. */
static int read_choice(struct setting setting, const char *yes, const char *no, bool *answer,
                       struct bf_err *err)
{
    if (setting.value == NULL)
        return 0;
    const char *lists[] = {no, yes};
    for (size_t list = 0; list < BF_COUNT(lists); list++) {
        BF_STRINGS words = {0};
        bf_strings_split(&words, lists[list], " ");
        for (size_t i = 0; i < words.count; i++) {
            *answer = list == 1;
            if (strcasecmp(words.items[i], setting.value) == 0)
                return 0;
        }
    }
    return bf_fail(err, BF_EINPUT, "%s: \"%s\" is neither %.*s nor %.*s", setting.source,
                   setting.value, (int)strcspn(yes, " "), yes, (int)strcspn(no, " "), no);
}

static int read_labels(const struct bf_arguments *arguments, cJSON *labels, struct bf_err *err)
{
    struct setting setting = setting_of(arguments, "label");
    BF_STRINGS pairs = {0};
    bf_arguments_values(arguments, "label", &pairs);
    if (pairs.count == 0 && setting.value != NULL)
        bf_strings_split(&pairs, setting.value, ",");
    for (size_t i = 0; i < pairs.count; i++) {
        char *pair = bf_trim(pairs.items[i]);
        char *equals = strchr(pair, '=');
        if (equals == NULL || equals == pair)
            return bf_fail(err, BF_EINPUT, "%s: \"%s\" is not KEY=VALUE", setting.source, pair);
        *equals = '\0';
        if (bf_json_get(labels, pair) != NULL && !bf_same(bf_json_text(labels, pair), equals + 1))
            return bf_fail(err, BF_EINPUT, "%s: %s has two values; keep one", setting.source, pair);
        bf_json_set_text(labels, pair, equals + 1);
    }
    return 0;
}

static int read_network(const struct bf_arguments *arguments, struct bf_worker_config *config,
                        struct bf_err *err)
{
    struct setting bridge = setting_of(arguments, "bridge");
    config->bridge = bridge.value != NULL ? bridge.value : "bridge";
    if (!bf_is_id(config->bridge) || bf_same(config->bridge, "host") ||
        bf_same(config->bridge, "none"))
        return bf_fail(err, BF_EINPUT, "%s: name a network that `docker network create` has made",
                       bridge.source);
    if (read_choice(setting_of(arguments, "network"), "1 true yes on", "0 false no off",
                    &config->open_network, err) < 0)
        return -1;
    if (read_choice(setting_of(arguments, "no-firewall"), "1 true yes on", "0 false no off",
                    &config->no_firewall, err) < 0)
        return -1;
    return read_choice(setting_of(arguments, "no-loopback"), "1 true yes on", "0 false no off",
                       &config->no_loopback, err);
}

int bf_worker_options_read(const struct bf_arguments *arguments, cJSON *labels,
                           struct bf_worker_config *config, struct bf_err *err)
{
    struct setting name = setting_of(arguments, "name");
    struct setting cpus = setting_of(arguments, "cpus");
    if (name.value != NULL && !bf_is_id(name.value))
        return bf_fail(err, BF_EINPUT,
                       "%s: a name is up to 100 letters, digits, dots, dashes and underscores",
                       name.source);
    if (cpus.value != NULL && bf_parse_number(cpus.value, 0.01, 1e6, &config->cpus, err) < 0)
        return bf_wrap(err, "%s", cpus.source);
    config->name = name.value != NULL ? name.value : config->name;
    config->engine = setting_of(arguments, "engine").value;
    config->runtime = setting_of(arguments, "runtime").value;
    config->cgroup_parent = setting_of(arguments, "cgroup-parent").value;
    config->labels = labels;
    config->measured = true;
    config->max_delay_seconds = 2;
    if (read_size(setting_of(arguments, "memory"), &config->memory_bytes, err) < 0 ||
        read_size(setting_of(arguments, "disk"), &config->disk_bytes, err) < 0 ||
        read_time(setting_of(arguments, "exit-when-idle"), &config->idle_seconds, err) < 0 ||
        read_time(setting_of(arguments, "lifetime"), &config->lifetime_seconds, err) < 0 ||
        read_time(setting_of(arguments, "max-delay"), &config->max_delay_seconds, err) < 0 ||
        read_grace(setting_of(arguments, "grace"), &config->grace_seconds, err) < 0 ||
        read_choice(setting_of(arguments, "admit"), "measured", "declared", &config->measured,
                    err) < 0 ||
        read_network(arguments, config, err) < 0)
        return -1;
    return read_labels(arguments, labels, err);
}

int bf_worker_options_find_gpus(const struct bf_arguments *arguments, struct bf_gpus *gpus,
                                struct bf_err *err)
{
    struct setting setting = setting_of(arguments, "gpus");
    return bf_gpus_find(setting.value, gpus, err) < 0 ? bf_wrap(err, "%s", setting.source) : 0;
}
