#include "base/table.h"
#include "base/text.h"
#include "bench/model/model.h"
#include "bench/run/judges.h"
#include "bench/run/order.h"
#include "cli/client/runs.h"
#include "cli/command.h"
#include "cli/run/closing.h"
#include "cli/run/launch.h"
#include "proto/gpus.h"

#include <stdio.h>
#include <stdlib.h>

static const struct bf_option harbor_options[] = {
    {.name = "path",
     .letter = 'p',
     .value = "X",
     .help = "the tasks' folder, with no option before it"},
    {.name = "config",
     .letter = 'c',
     .value = "X",
     .help = "an experiment file, with no option before it"},
    {.name = "agent", .letter = 'a', .value = "X", .help = "--harness H"},
    {.name = "agent-import-path", .value = "X", .help = "--harness FILE.yaml"},
    {.name = "job-name", .value = "X", .help = "--name RUN"},
    {.name = "jobs-dir",
     .letter = 'o',
     .value = "X",
     .help = "no folder: `boxfleet export RUN --format harbor` writes one"},
    {.name = "n-attempts", .letter = 'k', .value = "X", .help = "--repeats N"},
    {.name = "n-concurrent", .letter = 'n', .value = "X", .help = "--parallel N"},
    {.name = "n-tasks", .letter = 'l', .value = "X", .help = "--sample N"},
    {.name = "sample-seed", .value = "X", .help = "--seed N"},
    {.name = "include-task-name", .letter = 'i', .value = "X", .help = "--task GLOB"},
    {.name = "exclude-task-name", .letter = 'x', .value = "X", .help = "--exclude-task GLOB"},
    {.name = "max-retries", .letter = 'r', .value = "X", .help = "--retries N"},
    {.name = "override-cpus", .value = "X", .help = "--cpus N"},
    {.name = "override-gpus", .value = "X", .help = "--gpus N"},
    {.name = "override-memory-mb", .value = "X", .help = "--memory SIZE"},
    {0},
};

/* The trials in the order in which they would start, written as they go: there may be millions. */
static void print_plan_json(const struct bf_manifest *manifest)
{
    BF_FREE struct bf_slot *slots = NULL;
    size_t count = bf_order_draw(manifest, &slots);
    BF_FREE char *printed = bf_record_print(&bf_manifest_shape, manifest);
    printf("{\"dry_run\":true,\"manifest\":%s,\"trials\":[", printed);
    for (size_t i = 0; i < count * manifest->arm_count; i++) {
        const struct bf_slot *slot = &slots[i / manifest->arm_count];
        BF_JSON *trial = cJSON_CreateObject();
        bf_json_set_text(trial, "task", manifest->tasks[slot->task].name);
        bf_json_set_text(trial, "arm",
                         manifest->arms[(slot->first_arm + i) % manifest->arm_count].name);
        bf_json_set_number(trial, "repeat", (double)slot->repeat);
        BF_FREE char *text = bf_json_print(trial);
        printf("%s%s", i > 0 ? "," : "", text);
    }
    printf("]}\n");
}

static void print_tasks(const struct bf_manifest *manifest, const size_t *sample, size_t count)
{
    BF_TABLE table = {.align = "lrrrlll"};
    bf_table_heading(&table, "task|CPUs|memory|time|network|verifier|image");
    for (size_t i = 0; i < count; i++) {
        const struct bf_task *task = &manifest->tasks[sample[i]];
        const struct bf_environment *box = &task->environment;
        double seconds = task->agent.timeout_seconds;
        bool allowlist = task->agent.allowed_hosts.count + manifest->settings.allow.count > 0;
        bf_table_cell(&table, "%s", task->name);
        BF_FREE char *gpus = bf_gpus_describe(box->limits.gpus, &box->limits.gpu_types);
        bf_table_cell(&table, box->limits.gpus > 0 ? "%g, %s" : "%g", box->limits.cpus, gpus);
        bf_table_cell(&table, "%s", bf_show_size(box->limits.memory_bytes).text);
        bf_table_cell(&table, "%s", seconds > 0 ? bf_show_duration(seconds).text : "no limit");
        bf_table_cell(&table, "%s", task->agent.network ? "open" : allowlist ? "some" : "none");
        bf_table_cell(&table, "%s", task->separate_verifier ? "separate" : "shared");
        bf_table_cell(&table, "%s", box->image.name != NULL ? box->image.name : "(built)");
    }
    bf_table_print(&table, stdout);
}

static void print_arms(const struct bf_manifest *manifest)
{
    BF_TABLE table = {.align = "lllll"};
    bf_table_heading(&table, "arm|harness|version|model|effort");
    for (size_t i = 0; i < manifest->arm_count; i++) {
        const struct bf_arm *arm = &manifest->arms[i];
        const char *cells[] = {arm->name, arm->harness, arm->version, arm->model, arm->effort};
        for (size_t j = 0; j < BF_COUNT(cells); j++)
            bf_table_cell(&table, "%s", cells[j] != NULL ? cells[j] : "-");
    }
    bf_table_print(&table, stdout);
}

static void add_endpoint(struct bf_table *table, const char *who, const char *api,
                         const cJSON *upstreams, const char *key, const struct bf_price *price)
{
    bf_table_cell(table, "%s", who);
    bf_table_cell(table, "%s", api != NULL ? api : "any");
    const cJSON *url = api != NULL ? bf_json_get(upstreams, api) : cJSON_GetArrayItem(upstreams, 0);
    bf_table_cell(table, "%s", cJSON_IsString(url) ? url->valuestring : "-");
    bf_table_cell(table, "%s", key != NULL ? key : "none");
    if (price->input >= 0)
        bf_table_cell(table, "$%g, $%g, $%g", price->input, price->output, price->cached);
    else
        bf_table_cell(table, "unknown");
}

static void print_endpoints(const struct bf_manifest *manifest)
{
    BF_TABLE table = {.align = "lllll"};
    bf_table_heading(&table, "arm|API|endpoint|key|price per million tokens (in, out, cached)");
    size_t heading = table.cells.count;
    for (size_t i = 0; i < manifest->arm_count; i++) {
        const struct bf_arm *arm = &manifest->arms[i];
        if (arm->api != NULL)
            add_endpoint(&table, arm->name, arm->api, arm->upstreams, arm->key_secret, &arm->price);
    }
    for (size_t i = 0; i < manifest->settings.judge_count; i++) {
        const struct bf_provider *judge = &manifest->settings.judges[i];
        if (bf_task_that_calls(manifest, judge) != NULL)
            add_endpoint(&table, "(judge)", NULL, judge->upstreams, judge->key_secret,
                         &judge->price);
    }
    if (table.cells.count == heading)
        return;
    printf("\n");
    bf_table_print(&table, stdout);
}

static void print_plan(const struct bf_manifest *manifest)
{
    BF_FREE size_t *sample = NULL;
    size_t tasks = bf_order_sample(manifest, &sample);
    size_t arms = manifest->arm_count, repeats = (size_t)manifest->settings.repeats;
    print_tasks(manifest, sample, tasks);
    printf("\n");
    print_arms(manifest);
    print_endpoints(manifest);
    printf("\n%zu task%s × %zu arm%s × %zu repeat%s = %zu trial%s. Nothing was started.\n", tasks,
           bf_plural(tasks), arms, bf_plural(arms), repeats, bf_plural(repeats),
           tasks * arms * repeats, bf_plural(tasks * arms * repeats));
}

static int dry_run(const struct bf_arguments *arguments, struct bf_experiment *experiment,
                   struct bf_err *err)
{
    bf_launch_estimate_fit(arguments, experiment, false);
    if (bf_experiment_check(experiment, err) < 0 ||
        bf_experiment_finish(experiment, NULL, NULL, err) < 0)
        return -1;
    (bf_cli_wants_json(arguments) ? print_plan_json : print_plan)(&experiment->manifest);
    return BF_EXIT_DONE;
}

static int run(const struct bf_arguments *arguments, struct bf_err *err)
{
    BF_EXPERIMENT experiment = {0};
    bf_experiment_read(arguments, BF_TO_RUN, &experiment);
    if (experiment.dry_run)
        return dry_run(arguments, &experiment, err);
    BF_CLIENT *client = bf_launch(arguments, &experiment, err);
    if (client == NULL)
        return -1;
    return bf_runs_follow_or_detach(client, experiment.manifest.name, experiment.detach,
                                    bf_cli_wants_json(arguments), err);
}

const struct bf_command bf_command_run = {
    .name = "run",
    .topic = BF_TOPIC_RUNS,
    .usage = "TASKS... --harness H [--harness H]... [options]\n"
             "--project DIR --prompt TEXT --verify CMD --image IMAGE --harness H... [options]\n"
             "EXPERIMENT.yaml|EXPORT.jsonl [options]",
    .summary = "run tasks under harnesses, and compare them",
    .details =
        "TASKS is a task's folder, a folder of tasks, a git URL with an optional @REF, or a file\n"
        "of SWE-bench rows. There is one arm for each combination of harness, model and effort.\n"
        "All input is checked first, and nothing starts if there is an error. An experiment file\n"
        "has these options as keys, and command-line options override it. Naming an exported\n"
        ".jsonl file repeats that run. The first Ctrl-C lets running trials finish, and the\n"
        "second cancels them. `boxfleet resume` continues the run.",
    .examples = "boxfleet run tasks/ --harness oracle --harness ./my-agent.yaml --repeats 4\n"
                "boxfleet run tasks/ --harness codex --model openai/gpt-5 --sample 10 --dry-run\n"
                "boxfleet run --project . --prompt 'fix the login test' --verify 'npm test' "
                "--image node:22 --harness ./agent.yaml\n"
                "boxfleet run experiment.yaml --detach",
    .options = {bf_run_options, bf_task_options, bf_model_options},
    .foreign_options = harbor_options,
    .repeat_hint = "Arms that differ in base URL, price or time limit go under `arms` or `matrix` "
                   "in an experiment file.",
    .max_words = BF_ANY_WORDS,
    .run = run,
};
