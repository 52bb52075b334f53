/* task.toml, in the spellings of Harbor, Pier and DeepSWE. As in those, no key depends on the
 * schema's version. */
#include "bench/task/parts.h"

#include "base/image_name.h"
#include "base/text.h"
#include "bench/task/mcp.h"
#include "bench/task/variables.h"
#include "proto/gpus.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#define KEYS(...) ((const char *const[]){__VA_ARGS__, NULL})

static const double max_seconds = 1e8;
static const double max_mib = 1e12;

static double read_timeout(const struct bf_section *section, const char *key, double fallback)
{
    return bf_section_number(section, key, 0.001, max_seconds, fallback);
}

static char *read_text(const struct bf_section *section, const char *key)
{
    const char *text = bf_section_text(section, key);
    return text != NULL && *text != '\0' ? bf_strdup(text) : NULL;
}

static char *read_required(const struct bf_section *section, const char *key)
{
    size_t faults = section->problems->faults;
    char *text = read_text(section, key);
    if (text == NULL && section->map != NULL && section->problems->faults == faults)
        bf_section_fault(section, key, "is missing; add it, or remove its table");
    return text;
}

static void refuse_feature(const struct bf_section *section, const char *key, const char *feature)
{
    bf_section_fault(section, key,
                     "asks for %s, which boxfleet does not support; leave the task out with "
                     "--exclude-task or --skip-broken",
                     feature);
}

/* NULL for the agent's own container. */
static char *read_sidecar(const struct bf_section *section)
{
    const char *service = bf_section_text(section, "service");
    return bf_same(service, BF_MAIN_SERVICE) ? NULL : bf_strdup(service);
}

static void refuse_unsupported(const struct bf_section *environment)
{
    if (bf_section_has(environment, "tpu"))
        refuse_feature(environment, "tpu", "a TPU");
    if (bf_section_choice(environment, "os", KEYS("linux", "windows"), 0) != 0)
        refuse_feature(environment, "os", "Windows containers");
}

/* The old spelling: a number and one of G, M and K, cut down to whole MiB. 0 if absent. */
static int64_t read_old_size(const struct bf_section *section, const char *key)
{
    const struct bf_node *node = bf_node_get(section->map, key);
    if (node == NULL)
        return 0;
    if (node->kind != BF_NODE_TEXT) {
        bf_problems_warn(section->problems, section->file, node->line,
                         "%s%s has no unit, and so no effect; write %s_mb", section->prefix, key,
                         key);
        return 0;
    }
    char *end = NULL;
    double number = strtod(node->text, &end);
    BF_FREE char *rest = bf_strdup(end);
    const char *unit = bf_trim(rest);
    int letter = strlen(unit) == 1 ? toupper((unsigned char)*unit) : 0;
    double mib = number * (letter == 'G'   ? 1024
                           : letter == 'M' ? 1
                           : letter == 'K' ? 1 / 1024.0
                                           : 0);
    if (mib >= 1 && mib <= max_mib)
        return (int64_t)mib;
    bf_section_fault(section, key, "must be a size such as \"2G\" or \"512M\", not \"%s\"",
                     node->text);
    return 0;
}

/* In bytes; 0 if neither spelling is there. */
static int64_t read_size(const struct bf_section *section, const char *key, const char *old_key,
                         double min_mib)
{
    int64_t mib = (int64_t)bf_section_number(section, key, min_mib, max_mib, 0);
    int64_t old_mib = read_old_size(section, old_key);
    if (mib != 0 && old_mib != 0 && mib != old_mib)
        bf_section_fault(section, old_key, "and %s differ; keep one of them", key);
    return (mib != 0 ? mib : old_mib) * BF_MIB;
}

static void read_gpus(const struct bf_section *section, struct bf_limits *limits)
{
    double gpus = bf_section_number(section, "gpus", 0, BF_MAX_GPUS, 0);
    limits->gpus = (int64_t)gpus;
    if (gpus != (double)limits->gpus)
        bf_section_fault(section, "gpus", "must be a whole number, since boxes share no GPU");
    bf_section_texts(section, "gpu_types", &limits->gpu_types);
}

static void read_limits(const struct bf_section *section, struct bf_limits *limits,
                        struct bf_size_lines *lines)
{
    limits->cpus = bf_section_number(section, "cpus", 0.01, 1e6, BF_DEFAULT_CPUS);
    limits->memory_bytes = read_size(section, "memory_mb", "memory", 6);
    lines->states_cpus = bf_section_has(section, "cpus");
    lines->states_memory = limits->memory_bytes != 0;
    if (limits->memory_bytes == 0)
        limits->memory_bytes = BF_DEFAULT_MEMORY;
    limits->disk_bytes = read_size(section, "storage_mb", "storage", 0);
    read_gpus(section, limits);
    lines->gpus = bf_section_line(section, "gpus");
    lines->cpus = bf_section_line(section, "cpus");
    lines->memory =
        bf_section_line(section, bf_section_has(section, "memory_mb") ? "memory_mb" : "memory");
}

static void read_health_check(const struct bf_section *parent, struct bf_environment *out)
{
    struct bf_section check = bf_section_child(parent, "healthcheck");
    if (check.map == NULL)
        return;
    bf_section_warn_unknown(&check, KEYS("command", "interval_sec", "timeout_sec",
                                         "start_period_sec", "start_interval_sec", "retries"));
    out->health_command = read_required(&check, "command");
    out->health_timeout_seconds = read_timeout(&check, "timeout_sec", 30);
    int64_t tries = (int64_t)bf_section_number(&check, "retries", 0, 1e6, 3);
    out->health_retry = (struct bf_retry){
        .tries = tries > 0 ? tries : 1,
        .interval_seconds = bf_section_number(&check, "interval_sec", 0, max_seconds, 5),
        .start_period_seconds = bf_section_number(&check, "start_period_sec", 0, max_seconds, 0),
        .start_interval_seconds =
            bf_section_number(&check, "start_interval_sec", 0, max_seconds, 5),
    };
}

static void read_environment(const struct bf_section *section, const struct bf_strings *passed,
                             struct bf_environment *out, struct bf_size_lines *lines)
{
    bf_section_warn_unknown(section,
                            KEYS("docker_image", "build_timeout_sec", "cpus", "memory_mb", "memory",
                                 "storage_mb", "storage", "gpus", "gpu_types", "tpu", "os",
                                 "allow_internet", "network_mode", "allowed_hosts", "workdir",
                                 "env", "healthcheck", "mcp_servers", "skills_dir"));
    refuse_unsupported(section);
    out->image.name = read_text(section, "docker_image");
    if (out->image.name != NULL && !bf_is_image_name(out->image.name))
        bf_section_fault(section, "docker_image",
                         "is not a valid image name; write one such as debian:12");
    out->image.timeout_seconds = read_timeout(section, "build_timeout_sec", 600);
    read_limits(section, &out->limits, lines);
    out->workdir = read_text(section, "workdir");
    if (out->workdir != NULL && out->workdir[0] != '/')
        bf_section_fault(section, "workdir", "must be an absolute path, such as /app");
    bf_variables_read(section, passed, &out->env);
    read_health_check(section, out);
}

struct network {
    bool open;
    struct bf_strings hosts;
};

static void drop_network(struct network *network)
{
    bf_strings_free(&network->hosts);
}

/* Returns false, with out untouched, if the section sets no network_mode. */
static bool read_network_mode(const struct bf_section *section, struct network *out)
{
    enum { UNSET = -1, PUBLIC, NO_NETWORK, ALLOWLIST };
    int mode = bf_section_choice(section, "network_mode", KEYS("public", "no-network", "allowlist"),
                                 UNSET);
    BF_STRINGS hosts = {0};
    bf_section_texts(section, "allowed_hosts", &hosts);
    if (hosts.count > 0 && mode != ALLOWLIST)
        bf_section_fault(section, "allowed_hosts", "needs network_mode = \"allowlist\" beside it");
    for (size_t i = 0; i < hosts.count; i++) {
        struct bf_allowed allowed;
        struct bf_err err;
        if (bf_allowed_parse(hosts.items[i], &allowed, &err) < 0)
            bf_section_fault(section, "allowed_hosts", "has a bad entry: %s", err.msg);
    }
    if (mode == UNSET)
        return false;
    out->open = mode == PUBLIC;
    bf_strings_extend(&out->hosts, &hosts);
    return true;
}

static struct network read_container_network(const struct bf_section *environment)
{
    struct network network = {.open = bf_section_flag(environment, "allow_internet", true)};
    (void)read_network_mode(environment, &network);
    return network;
}

static void read_phase(const struct bf_section *section, const struct network *container,
                       double default_timeout, struct bf_phase *out)
{
    out->user = read_text(section, "user");
    out->timeout_seconds = read_timeout(section, "timeout_sec", default_timeout);
    BF_AUTO(drop_network) struct network own = {0};
    const struct network *network = read_network_mode(section, &own) ? &own : container;
    out->network = network->open;
    bf_strings_extend(&out->allowed_hosts, &network->hosts);
}

/* A step's own keys replace the task's. */
static void read_phase_of_step(const struct bf_section *section, double default_timeout,
                               struct bf_phase *out)
{
    BF_FREE char *inherited_user = BF_TAKE(out->user);
    BF_AUTO(drop_network) struct network inherited = {out->network, out->allowed_hosts};
    out->allowed_hosts = (struct bf_strings){0};
    read_phase(section, &inherited, default_timeout, out);
    if (out->user == NULL)
        out->user = BF_TAKE(inherited_user);
}

static void read_collect(const struct bf_section *verifier, struct bf_task *task)
{
    const struct bf_node *list = bf_section_list(verifier, "collect");
    for (size_t i = 0; i < list->count; i++) {
        struct bf_section hook = bf_section_item(verifier, list, i);
        bf_section_warn_unknown(&hook, KEYS("command", "service", "timeout_sec", "user"));
        *BF_APPEND(task->collect, task->collect_count) = (struct bf_hook){
            .command = read_required(&hook, "command"),
            .user = read_text(&hook, "user"),
            .service = read_sidecar(&hook),
            .timeout_seconds = read_timeout(&hook, "timeout_sec", 60),
        };
    }
}

static bool climbs(const char *path)
{
    BF_STRINGS parts = {0};
    bf_strings_split(&parts, path, "/");
    return bf_strings_has(&parts, "..");
}

/* NULL if there is nothing wrong with it. */
static const char *artifact_fault(const struct bf_artifact *artifact)
{
    const char *source = artifact->source, *destination = artifact->destination;
    if (source != NULL && (climbs(source) || source[strspn(source, "/")] == '\0'))
        return "a source must name a file or folder below /, without \"..\"";
    if (destination != NULL && (climbs(destination) || destination[0] == '/'))
        return "a destination must be a relative path without \"..\"";
    if (bf_same(destination, "manifest.json"))
        return "the destination manifest.json is reserved; choose another";
    return NULL;
}

static void read_artifacts(const struct bf_section *root, struct bf_task *task)
{
    const struct bf_node *list = bf_section_list(root, "artifacts");
    for (size_t i = 0; i < list->count; i++) {
        struct bf_artifact *artifact = BF_APPEND(task->artifacts, task->artifact_count);
        if (list->items[i].kind == BF_NODE_TEXT) {
            artifact->source = bf_strdup(list->items[i].text);
        } else {
            struct bf_section entry = bf_section_item(root, list, i);
            bf_section_warn_unknown(&entry, KEYS("source", "destination", "exclude", "service"));
            artifact->service = read_sidecar(&entry);
            artifact->source = read_required(&entry, "source");
            artifact->destination = read_text(&entry, "destination");
            bf_section_texts(&entry, "exclude", &artifact->exclude);
        }
        const char *fault = artifact_fault(artifact);
        if (fault != NULL)
            bf_problems_fault(root->problems, root->file, list->items[i].line, "artifacts: %s",
                              fault);
    }
}

static bool is_separate(const struct bf_section *verifier, bool by_default)
{
    enum { SHARED, SEPARATE };
    bool has_table = bf_section_has(verifier, "environment");
    int mode = bf_section_choice(verifier, "environment_mode", KEYS("shared", "separate"),
                                 has_table || by_default ? SEPARATE : SHARED);
    if (mode == SHARED && has_table)
        bf_section_fault(verifier, "environment_mode",
                         "is shared, yet there is a [verifier.environment]; remove one of them");
    return mode == SEPARATE;
}

static struct bf_section verifier_table(const struct bf_section *parent)
{
    struct bf_section verifier = bf_section_child(parent, "verifier");
    bf_section_warn_unknown(&verifier, KEYS("timeout_sec", "user", "network_mode", "allowed_hosts",
                                            "env", "environment_mode", "environment", "collect"));
    return verifier;
}

static struct bf_section agent_table(const struct bf_section *parent)
{
    struct bf_section agent = bf_section_child(parent, "agent");
    bf_section_warn_unknown(&agent, KEYS("timeout_sec", "user", "network_mode", "allowed_hosts"));
    return agent;
}

/* `step` is an absent section for the task itself. */
static void read_verifier(const struct bf_section *root, const struct bf_section *step,
                          const struct network *agent_container, const struct bf_strings *passed,
                          struct bf_draft *draft)
{
    struct bf_task *task = &draft->task;
    struct bf_section verifier = verifier_table(root), of_step = verifier_table(step);
    task->separate_verifier = is_separate(&of_step, is_separate(&verifier, false));
    bool inherits =
        step->map == NULL || (task->separate_verifier && !bf_section_has(&of_step, "environment"));
    struct bf_section own = bf_section_child(inherits ? &verifier : &of_step, "environment");
    BF_AUTO(drop_network) struct network own_container = read_container_network(&own);
    if (own.map != NULL) {
        read_environment(&own, passed, &task->verifier_environment, &draft->verifier_lines);
    } else if (task->separate_verifier) {
        /* A copy of [environment], whose faults are known already, but not of its image. */
        BF_PROBLEMS known = {0};
        struct bf_section quiet = bf_section_root(root->map, root->file, &known);
        struct bf_section copy = bf_section_child(&quiet, "environment");
        read_environment(&copy, passed, &task->verifier_environment, &draft->verifier_lines);
        bf_replace(&task->verifier_environment.image.name, NULL);
    }
    read_phase(&verifier, own.map != NULL ? &own_container : agent_container, 600, &task->verifier);
    bf_variables_read(&verifier, passed, &task->verifier.env);
    read_collect(&verifier, task);
    if (step->map == NULL)
        return;
    /* As in Harbor, a step never inherits the verifier's timeout. */
    read_phase_of_step(&of_step, 600, &task->verifier);
    bf_variables_read(&of_step, passed, &task->verifier.env);
    read_collect(&of_step, task);
}

static const struct bf_strings *passed_names(const struct bf_overrides *overrides)
{
    static const struct bf_strings none = {0};
    return overrides->passed != NULL ? overrides->passed : &none;
}

void bf_task_read_config(const struct bf_section *root, const struct bf_overrides *overrides,
                         struct bf_draft *draft)
{
    const struct bf_strings *passed = passed_names(overrides);
    struct bf_task *task = &draft->task;

    bf_section_warn_unknown(root, KEYS("schema_version", "version", "source", "task", "metadata",
                                       "artifacts", "agent", "verifier", "environment", "solution",
                                       "steps", "multi_step_reward_strategy"));
    task->last_step_decides =
        bf_section_choice(root, "multi_step_reward_strategy", KEYS("mean", "final"), 0) == 1 &&
        bf_section_list(root, "steps")->count > 0;
    struct bf_section about = bf_section_child(root, "task");
    bf_section_warn_unknown(&about, KEYS("name", "description", "keywords", "authors", "version"));
    task->metadata = bf_task_metadata(root->map);
    read_artifacts(root, task);

    struct bf_section environment = bf_section_child(root, "environment");
    read_environment(&environment, passed, &task->environment, &draft->agent_lines);
    bf_task_read_mcp(&environment, passed, &task->environment);
    BF_AUTO(drop_network) struct network container = read_container_network(&environment);

    struct bf_section agent = agent_table(root);
    read_phase(&agent, &container, 0, &task->agent);
    read_verifier(root, &(struct bf_section){.problems = root->problems}, &container, passed,
                  draft);

    struct bf_section solution = bf_section_child(root, "solution");
    bf_section_warn_unknown(&solution, KEYS("env"));
    /* `resume` may add the oracle later, but until then a variable that it lacks is no fault. */
    BF_PROBLEMS unneeded = {0};
    if (!overrides->needs_solution)
        solution.problems = &unneeded;
    bf_variables_read(&solution, passed, &task->solution_env);
}

void bf_task_read_step_config(const struct bf_section *root, const struct bf_section *step,
                              const struct bf_overrides *overrides, struct bf_draft *draft)
{
    enum { SETUP_SECONDS = 3600 };
    struct bf_task *task = &draft->task;
    bf_section_warn_unknown(
        step, KEYS("name", "agent", "verifier", "healthcheck", "artifacts", "min_reward"));
    read_artifacts(root, task);
    read_artifacts(step, task);
    read_health_check(step, &task->environment);

    struct bf_section environment = bf_section_child(root, "environment");
    BF_AUTO(drop_network) struct network container = read_container_network(&environment);
    struct bf_section agent = agent_table(root), of_step = agent_table(step);
    read_phase(&agent, &container, 0, &task->agent);
    read_phase_of_step(&of_step, task->agent.timeout_seconds, &task->agent);
    read_verifier(root, step, &container, passed_names(overrides), draft);

    read_phase(&(struct bf_section){.problems = root->problems}, &container, SETUP_SECONDS,
               &task->setup);
    task->setup.user = bf_strdup(task->agent.user);
}
