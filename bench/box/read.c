/* The options of `box`. Those that `run` has too are read by bench/experiment. */
#include "bench/box/box.h"

#include "base/files.h"
#include "base/text.h"
#include "base/units.h"
#include "bench/experiment/settings.h"
#include "proto/gpus.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#define DEFAULT_IMAGE "node:22-slim"
#define DEFAULT_MEMORY (4 * BF_GIB)
#define MIN_MEMORY (6 * BF_MIB)
enum { DEFAULT_CPUS = 2, DEFAULT_SECONDS = 30 * 60 };

const struct bf_option bf_box_options[] = {
    {"image", "IMAGE", "the box's image (default " DEFAULT_IMAGE ")", "imagem", 0},
    {"memory", "SIZE", "the box's memory limit (default 4g, or what the machine has)", "memoria",
     0},
    {"cpus", "N", "the box's CPU limit (default 2, or what the machine has)", NULL, 0},
    {"gpus", "N", "the number of GPUs (default 0)", NULL, 0},
    {"gpu-types", "A,B", "the GPU type, such as H100,A100 (default: any)", NULL, 0},
    {"timeout", "TIME", "the time limit (default 30m; none with --interactive or 0)", "tempo", 0},
    {"network", NULL, "give the box network access, except to private addresses", "rede", 0},
    {"allow", "HOST[:PORT]", "let the box reach this host; may repeat", NULL, 0},
    {"packages", "pypi,npm", "let the box install vetted packages; may repeat", NULL, 0},
    {"allow-package", "NAME", "allow this package even if vetting refuses it; may repeat", NULL, 0},
    {"env", "NAME", "pass this environment variable; may repeat", NULL, 0},
    {"mount", "SRC:DST[:ro]", "mount a folder or file of this machine; may repeat", "montar", 0},
    {"publish", "[LOCAL:]PORT", "forward a port on 127.0.0.1 to the box; may repeat", NULL, 0},
    {"include", "GLOB", "also copy paths that match; may repeat", NULL, 0},
    {"exclude", "GLOB", "leave out paths that match; may repeat", NULL, 0},
    {"dry-run", NULL, "list what is left out of the copy and why, and run nothing", NULL, 0},
    {"setup", "CMD", "run this command on the project first, and cache the result as an image",
     NULL, 0},
    {"keep", "NAME", "keep the box's files and home folder, for --resume", NULL, 0},
    {"resume", "NAME", "continue in a kept box", NULL, 0},
    {"interactive", NULL, "run the command in an interactive terminal", "interativo", 'i'},
    {"patch", "DIR", "where to write the patch (default: the current folder)", NULL, 0},
    {"apply", NULL, "offer to apply the patch to the original", NULL, 0},
    {"aplicar", NULL, "like --apply, but only list deletions instead of making them", NULL, 0},
    {"yes", NULL, "with --apply: do not ask for confirmation", "sim", 'y'},
    {"harness", "H", "run this harness in place of a command", NULL, 0},
    {"prompt", "TEXT", "the instruction for the agent", NULL, 0},
    {0},
};

void bf_box_request_free(struct bf_box_request *request)
{
    bf_manifest_free(&request->manifest);
    bf_harness_free(&request->harness);
    bf_record_free(&bf_template_shape, &request->mounts);
    bf_strings_free(&request->also);
}

static int read_limits(const struct bf_arguments *arguments, struct bf_task *task,
                       struct bf_err *err)
{
    struct bf_limits *limits = &task->environment.limits;
    const char *memory = bf_arguments_value(arguments, "memory");
    const char *cpus = bf_arguments_value(arguments, "cpus");
    const char *timeout = bf_arguments_value(arguments, "timeout");
    *limits = (struct bf_limits){.cpus = DEFAULT_CPUS, .memory_bytes = DEFAULT_MEMORY};
    task->agent.timeout_seconds = bf_arguments_has(arguments, "interactive") ? 0 : DEFAULT_SECONDS;
    if (memory != NULL && bf_parse_size(memory, &limits->memory_bytes, err) < 0)
        return bf_wrap(err, "--memory");
    if (limits->memory_bytes < MIN_MEMORY)
        return bf_fail(err, BF_EINPUT, "--memory %s is under 6 MiB; write a unit, as in 512m",
                       memory);
    if (cpus != NULL && bf_parse_number(cpus, 0.01, 4096, &limits->cpus, err) < 0)
        return bf_wrap(err, "--cpus");
    const char *gpus = bf_arguments_value(arguments, "gpus");
    if (gpus != NULL && bf_parse_integer(gpus, 0, BF_MAX_GPUS, &limits->gpus, err) < 0)
        return bf_wrap(err, "--gpus");
    const char *types = bf_arguments_value(arguments, "gpu-types");
    if (types != NULL && gpus == NULL)
        return bf_fail(err, BF_EINPUT, "--gpu-types needs a count; add --gpus 1");
    if (types != NULL)
        bf_gpus_set_types(types, &limits->gpu_types);
    if (timeout != NULL && bf_parse_duration(timeout, &task->agent.timeout_seconds, err) < 0)
        return bf_wrap(err, "--timeout");
    return 0;
}

static void add_flag(const struct bf_given *given, struct bf_config *config)
{
    const char *name = given->option->name;
    if (bf_same(name, "env") || bf_same(name, "allow") || bf_same(name, "packages") ||
        bf_same(name, "allow-package")) {
        BF_STRINGS pieces = {0}; /* unlike a run's, these lists may all have commas, or be empty */
        bf_strings_split(&pieces, given->value, ", ");
        for (size_t i = 0; i < pieces.count; i++)
            bf_config_add(config, given->option, bf_strdup(pieces.items[i]), 0);
    } else if (!bf_is_override(name)) { /* a box has no task to override: see read_limits */
        bf_config_add(config, given->option, bf_strdup(given->value), 0);
    }
}

static int read_settings(const struct bf_arguments *arguments, struct bf_config *config,
                         struct bf_manifest *manifest, struct bf_err *err)
{
    for (size_t i = 0; i < arguments->given_count; i++)
        add_flag(&arguments->given[i], config);
    bf_experiment_read_settings(config, manifest, &(struct bf_overrides){0});
    if (config->problems->faults > 0)
        return bf_fail(err, BF_EINPUT, "%s", config->problems->items[0].text);

    /* One box has one cap. It is the trial's, which ends the harness and still gives a patch. */
    struct bf_settings *settings = &manifest->settings;
    if (settings->max_cost_usd > 0 && (settings->max_trial_cost_usd == 0 ||
                                       settings->max_cost_usd < settings->max_trial_cost_usd))
        settings->max_trial_cost_usd = settings->max_cost_usd;
    settings->max_cost_usd = 0;
    return 0;
}

static int read_mount(const char *text, struct bf_template *mounts, struct bf_err *err)
{
    BF_STRINGS parts = {0};
    bf_strings_split(&parts, text, ":");
    const char *mode = parts.count == 3 ? parts.items[2] : "rw";
    if (parts.count < 2 || parts.count > 3 || (!bf_same(mode, "ro") && !bf_same(mode, "rw")))
        return bf_fail(err, BF_EINPUT, "--mount %s: write SRC:DST or SRC:DST:ro", text);
    BF_STRINGS names = {0};
    bf_strings_split(&names, parts.items[1], "/");
    BF_FREE char *joined = bf_strings_join(&names, "/");
    BF_FREE char *target = bf_format("/%s", joined);
    if (parts.items[1][0] != '/' || names.count == 0 || bf_strings_has(&names, "..") ||
        bf_same(target, BF_PROJECT_PATH) || bf_same(names.items[0], "boxfleet"))
        return bf_fail(err, BF_EINPUT,
                       "--mount %s: DST must be an absolute path other than /, " BF_PROJECT_PATH
                       " and /boxfleet",
                       text);
    char *source = realpath(parts.items[0], NULL);
    if (source == NULL)
        return bf_fail(err, BF_EINPUT, "--mount %s: %s: %s", text, parts.items[0], strerror(errno));
    *BF_APPEND(mounts->mounts, mounts->mount_count) = (struct bf_mount){
        .host_path = source,
        .path = BF_TAKE(target),
        .mode = bf_same(mode, "ro") ? BF_MOUNT_READ_ONLY : BF_MOUNT_THROUGH,
    };
    return 0;
}

static int refuse_model_options(const struct bf_arguments *arguments, const char *need,
                                struct bf_err *err)
{
    for (const struct bf_option *option = bf_model_options; option->name != NULL; option++)
        if (bf_arguments_has(arguments, option->name))
            return bf_fail(err, BF_EINPUT, "--%s needs %s", option->name, need);
    return 0;
}

static int check_model_options(const struct bf_arguments *arguments,
                               const struct bf_harness *harness, struct bf_err *err)
{
    if (harness->apis.count == 0)
        return refuse_model_options(arguments, "a harness that has an `api`", err);
    if (bf_arguments_has(arguments, "price") && bf_arguments_has(arguments, "prices"))
        return bf_fail(err, BF_EINPUT, "give either --price or --prices, not both");
    if (bf_arguments_once(arguments, "effort", err) < 0)
        return -1;
    return bf_arguments_once(arguments, "model", err);
}

static int use_own_screen(const struct bf_arguments *arguments, const struct bf_harness *harness,
                          struct bf_arm *arm, struct bf_err *err)
{
    if (harness->interactive.count == 0)
        return bf_fail(err, BF_EINPUT, "%s has no interactive mode; give it --model and --prompt",
                       harness->name);
    if (!bf_arguments_has(arguments, "model") && !bf_arguments_has(arguments, "network") &&
        !bf_arguments_has(arguments, "allow"))
        return bf_fail(err, BF_EINPUT,
                       "with no --model, %s must reach its provider itself; add --network",
                       harness->name);
    bf_strings_free(&arm->command);
    bf_strings_extend(&arm->command, &harness->interactive);
    return 0;
}

static int read_harness(const struct bf_config *config, struct bf_box_request *request,
                        struct bf_err *err)
{
    const struct bf_arguments *arguments = request->arguments;
    struct bf_manifest *manifest = &request->manifest;
    struct bf_harness *harness = &request->harness;
    BF_PROBLEMS problems = {0};
    bf_harness_load(bf_arguments_value(arguments, "harness"), &manifest->settings.env, harness,
                    &problems);
    if (bf_problems_show(&problems, err) < 0)
        return -1;
    if (harness->command.count == 0)
        return bf_fail(err, BF_EINPUT, "%s is for tasks, and does nothing in a box", harness->name);
    if (check_model_options(arguments, harness, err) < 0)
        return -1;
    struct bf_arm *arm = BF_APPEND(manifest->arms, manifest->arm_count);
    bf_harness_arm(harness, arm);
    struct bf_model_choice choice = bf_experiment_model_choice(config, &manifest->settings);
    choice.apis = &harness->apis;
    bool interactive = bf_arguments_has(arguments, "interactive");
    bool has_batch_work = choice.model != NULL && bf_arguments_has(arguments, "prompt");
    if (interactive &&
        (harness->interactive.count > 0 || (harness->apis.count > 0 && !has_batch_work))) {
        if (use_own_screen(arguments, harness, arm, err) < 0)
            return -1;
        if (choice.model == NULL)
            return choice.capped ? bf_fail(err, BF_EINPUT,
                                           "a cap needs --model: boxfleet cannot meter what %s "
                                           "spends with its own login",
                                           harness->name)
                                 : refuse_model_options(arguments, "--model", err);
    }
    if (!interactive && !bf_arguments_has(arguments, "prompt"))
        return bf_fail(err, BF_EINPUT, "say what %s is to do with --prompt", harness->name);
    BF_JSON *keys = cJSON_CreateObject();
    return bf_model_resolve(&choice, arm, err) < 0 ? -1 : bf_model_add_key(arm, keys, err);
}

static int read_program(const struct bf_config *config, struct bf_box_request *request,
                        struct bf_err *err)
{
    const struct bf_arguments *arguments = request->arguments;
    bool has_command = arguments->trailing.count > 0;
    if (bf_arguments_has(arguments, "harness"))
        return has_command ? bf_fail(err, BF_EINPUT, "give either --harness or a command, not both")
                           : read_harness(config, request, err);
    if (!has_command)
        return bf_fail(err, BF_EINPUT, "there is nothing to run; add -- COMMAND, or --harness");
    if (refuse_model_options(arguments, "--harness", err) < 0)
        return -1;
    return bf_arguments_has(arguments, "prompt")
               ? bf_fail(err, BF_EINPUT, "--prompt needs --harness")
               : 0;
}

int bf_box_request_read(const struct bf_arguments *arguments, struct bf_box_request *request,
                        struct bf_err *err)
{
    request->arguments = arguments;
    struct bf_manifest *manifest = &request->manifest;
    struct bf_task *task = BF_APPEND(manifest->tasks, manifest->task_count);
    const char *image = bf_arguments_value(arguments, "image");
    task->environment.image.name = bf_strdup(image != NULL ? image : DEFAULT_IMAGE);
    task->environment.workdir = bf_strdup(BF_PROJECT_PATH);
    task->instruction = bf_strdup(bf_arguments_value(arguments, "prompt"));
    task->agent.network = bf_arguments_has(arguments, "network");
    if (arguments->words.count == 0)
        return bf_fail(err, BF_EINPUT,
                       "DIR is missing; name the project's folder, or a kept box with --resume");
    if (!bf_is_folder(arguments->words.items[0]))
        return bf_fail(err, BF_EINPUT, "%s is not a folder", arguments->words.items[0]);
    BF_PROBLEMS problems = {0};
    BF_CONFIG config = {.problems = &problems};
    if (read_limits(arguments, task, err) < 0 ||
        read_settings(arguments, &config, manifest, err) < 0)
        return -1;
    BF_STRINGS mounts = {0};
    bf_arguments_values(arguments, "mount", &mounts);
    for (size_t i = 0; i < mounts.count; i++)
        if (read_mount(mounts.items[i], &request->mounts, err) < 0)
            return -1;
    return read_program(&config, request, err);
}

int bf_box_request_fit(struct bf_box_request *request, const cJSON *hosts, struct bf_err *err)
{
    const struct bf_arguments *arguments = request->arguments;
    struct bf_limits *limits = &request->manifest.tasks->environment.limits;
    double cpus = 0;
    int64_t memory = 0;
    const cJSON *host;
    cJSON_ArrayForEach(host, hosts) {
        int64_t bytes = bf_json_integer(host, "memory_bytes", 0);
        if (bf_same(bf_json_text(host, "state"), "up") && bytes > memory) {
            memory = bytes;
            cpus = bf_json_number(host, "cpus", 0);
        }
    }
    if (memory == 0)
        return 0; /* one may yet join */
    if (limits->cpus > cpus && bf_arguments_has(arguments, "cpus"))
        return bf_fail(err, BF_EINPUT, "--cpus %g is more than the %g that boxes may use",
                       limits->cpus, cpus);
    if (limits->memory_bytes > memory && bf_arguments_has(arguments, "memory"))
        return bf_fail(err, BF_EINPUT, "--memory %s is more than the %s that boxes may use",
                       bf_show_size(limits->memory_bytes).text, bf_show_size(memory).text);
    limits->cpus = fmin(limits->cpus, cpus);
    if (limits->memory_bytes > memory)
        limits->memory_bytes = memory;
    return 0;
}
