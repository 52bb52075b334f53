#include "cli/run/harness_test.h"

#include "base/files.h"
#include "base/log.h"
#include "base/table.h"
#include "base/text.h"
#include "bench/model/scripted.h"
#include "cli/client/runs.h"
#include "cli/command.h"
#include "cli/run/demo_image.h"
#include "cli/run/follow.h"
#include "cli/run/launch.h"

#include <string.h>

/* The experiment reads these as it would those of `run`. */
const struct bf_option bf_harness_test_options[] = {
    {.name = "image",
     .value = "IMAGE",
     .help = "for test: this image (default: an image made from this machine's BusyBox, bash and "
             "libc)"},
    {.name = "env",
     .value = "NAME",
     .help = "for test: pass this environment variable; may repeat"},
    {.name = "timeout", .value = "TIME", .help = "for test: the time limit (default 5m)"},
    {0},
};

static const char *const task_files[][2] = {
    {"task/task.toml",
     "[agent]\ntimeout_sec = 300\n[environment]\ndocker_image = \"" BF_HARNESS_TEST_IMAGE
     "\"\nworkdir = \"/app\"\nallow_internet = false\n"},
    {"task/instruction.md", "Do as the model says, to make the file " BF_SCRIPTED_FILE ".\n"},
    {"task/tests/test.sh",
     "#!/bin/sh\ngrep -c " BF_SCRIPTED_MARK " " BF_SCRIPTED_FILE " > /logs/verifier/reward.txt ||\n"
     "  echo 0 > /logs/verifier/reward.txt\n"},
};

static int write_task(const char *folder, struct bf_err *err)
{
    for (size_t i = 0; i < BF_COUNT(task_files); i++) {
        BF_FREE char *path = bf_path_join(folder, task_files[i][0]);
        BF_FREE char *parent = bf_path_parent(path);
        if (bf_make_folders(parent, 0700, err) < 0 ||
            bf_file_write(path, task_files[i][1], strlen(task_files[i][1]), 0755, err) < 0)
            return -1;
    }
    return 0;
}

static void read_experiment(const struct bf_arguments *arguments, const char *spec,
                            const char *name, const char *folder, int port,
                            struct bf_experiment *out)
{
    BF_FREE char *url = bf_format("http://127.0.0.1:%d/v1", port);
    const char *const flags[][2] = {{"harness", spec}, {"model", "boxfleet/scripted"},
                                    {"base-url", url}, {"name", name},
                                    {"retries", "0"},  {"max-trial-requests", "20"}};
    struct bf_option options[BF_COUNT(flags)] = {0};
    BF_FREE struct bf_given *given =
        bf_calloc(BF_COUNT(flags) + arguments->given_count, sizeof *given);
    for (size_t i = 0; i < BF_COUNT(flags); i++) {
        options[i] = (struct bf_option){.name = flags[i][0], .value = "X"};
        given[i] = (struct bf_given){&options[i], flags[i][1]};
    }
    for (size_t i = 0; i < arguments->given_count; i++)
        given[BF_COUNT(flags) + i] = arguments->given[i];
    BF_STRINGS words = {0};
    bf_strings_addf(&words, "%s/task", folder);
    bf_experiment_read(
        &(struct bf_arguments){.given = given,
                               .given_count = BF_COUNT(flags) + arguments->given_count,
                               .words = words},
        BF_TO_RUN, out);
    out->no_try = true;
}

/* The task's folder is needed only until it is packed. */
static int submit(const struct bf_arguments *arguments, struct bf_client *client, const char *spec,
                  const char *name, int port, struct bf_err *err)
{
    BF_FREE char *folder = bf_path_join(bf_client_home(client), name);
    BF_EXPERIMENT experiment = {0};
    int status = write_task(folder, err);
    if (status == 0) {
        read_experiment(arguments, spec, name, folder, port, &experiment);
        if (bf_experiment_check(&experiment, err) < 0 ||
            bf_launch_submit(arguments, client, &experiment, err) < 0)
            status = -1;
    }
    struct bf_err ignored;
    (void)bf_remove_tree(folder, &ignored);
    return status;
}

static void keep_trial(void *kept, const struct bf_trial *trial)
{
    bf_trial_free(kept);
    bf_record_copy(&bf_trial_shape, trial, kept);
}

struct harness_findings {
    cJSON *json;
    struct bf_table table;
    bool passed;
};

/* `holds` is 1, 0, or -1 where the question does not apply. */
static void add_finding(struct harness_findings *findings, const char *key, const char *label,
                        int holds, const char *why_not)
{
    bf_json_set(findings->json, key, holds < 0 ? cJSON_CreateNull() : cJSON_CreateBool(holds));
    bf_table_cell(&findings->table, "%s", label);
    bf_table_cell(&findings->table, "%s%s",
                  holds > 0   ? "yes"
                  : holds < 0 ? "-: "
                              : "NO: ",
                  holds > 0 ? "" : why_not);
    findings->passed &= holds != 0;
}

static void find(const struct bf_trial *trial, const struct bf_scripted_facts *facts,
                 struct harness_findings *findings)
{
    const char *trouble = trial->outcome == BF_ERRORED ? trial->detail : NULL;
    add_finding(findings, "started", "started", facts->requests > 0,
                trouble != NULL ? trouble : "no request reached the model");
    add_finding(findings, "called_tool", "called a tool", trial->outcome == BF_PASS,
                trouble != NULL && facts->requests > 0 ? trouble
                : facts->tool[0] != '\0'
                    ? "it did not run the command of its shell tool in the working directory"
                    : "it offered no shell tool, and did not run the command in the reply's text");
    add_finding(findings, "saw_result", "saw the result", facts->only_edits ? -1 : facts->saw_mark,
                facts->only_edits ? "the harness only applies edits"
                                  : "no request contained the command's output");
    BF_FREE char *end =
        bf_same(trial->agent_end, "exited")
            ? bf_format("it exited with code %g", trial->agent_exit_code)
            : bf_format("it was ended (%s)",
                        trial->agent_end != NULL ? trial->agent_end : "before it began");
    add_finding(findings, "stopped", "stopped", trial->agent_exit_code == 0, end);
}

/* A run that failed is kept, for its logs. */
static int report(const struct bf_arguments *arguments, struct bf_client *client, const char *name,
                  const struct bf_scripted_facts *facts, struct bf_err *err)
{
    BF_TRIAL trial = {0};
    if (bf_runs_trials(client, name, keep_trial, &trial, err) < 0)
        return -1;
    if (!bf_trial_finished(&trial))
        return bf_fail(err, BF_EFAILED, "the test was stopped; `boxfleet status %s` says why",
                       name);
    BF_JSON *json = cJSON_CreateObject();
    struct harness_findings findings = {.json = json, .table.align = "ll", .passed = true};
    bf_table_cell(&findings.table, "harness");
    bf_table_cell(&findings.table, "%s", trial.arm);
    bf_json_set_text(json, "harness", trial.arm);
    find(&trial, facts, &findings);
    bf_json_set_flag(json, "passed", findings.passed);
    bf_json_set_text(json, "trial", findings.passed ? NULL : trial.id);
    if (bf_cli_wants_json(arguments))
        bf_cli_print_json(json);
    else
        bf_table_print(&findings.table, stdout);
    bf_table_free(&findings.table);
    if (findings.passed)
        return bf_runs_remove(client, name, err) < 0 ? -1 : BF_EXIT_DONE;
    (void)fflush(stdout);
    bf_log(BF_INFO, "see `boxfleet logs %s` and `boxfleet trajectory %s`", trial.id, trial.id);
    return BF_EXIT_LOOK;
}

static int check_harness(const char *spec, struct bf_err *err)
{
    BF_HARNESS harness = {0};
    BF_PROBLEMS problems = {0};
    if (bf_harness_load(spec, NULL, &harness, &problems) < 0)
        return bf_problems_show(&problems, err);
    if (harness.apis.count == 0)
        return bf_fail(err, BF_EINPUT,
                       "%s has no `api`, so it cannot reach the scripted model; add one, such as "
                       "\"api: openai-chat\"",
                       harness.name);
    return 0;
}

int bf_harness_test(const struct bf_arguments *arguments, const char *spec, struct bf_err *err)
{
    if (check_harness(spec, err) < 0)
        return -1;
    /* Only this machine's worker can reach our loopback. */
    BF_CLIENT *client = bf_client_open(arguments, BF_CLIENT_RUNS_HERE, err);
    if (client == NULL ||
        (!bf_arguments_has(arguments, "image") &&
         bf_harness_test_make_image(bf_client_home(client), bf_client_blobs(client), err) < 0))
        return -1;
    int port;
    struct bf_scripted_model *model = bf_scripted_start(&port, err);
    if (model == NULL)
        return -1;
    BF_FREE char *name = bf_format("harness-test-%s", bf_random_hex(6).hex);
    bool ran = submit(arguments, client, spec, name, port, err) == 0 &&
               bf_runs_follow(client, name, err) >= 0;
    struct bf_scripted_facts facts = bf_scripted_stop(model);
    return ran ? report(arguments, client, name, &facts, err) : -1;
}
