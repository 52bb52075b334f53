#include "base/files.h"
#include "base/hash.h"
#include "base/log.h"
#include "cli/client/runs.h"
#include "cli/command.h"
#include "cli/results/reports.h"
#include "cli/run/closing.h"
#include "cli/run/demo_image.h"
#include "cli/run/follow.h"
#include "cli/run/launch.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

/* The experiment reads --name and --repeats as it would those of `run`. */
static const struct bf_option options[] = {
    {.name = "name", .value = "RUN", .help = "the run's name (default: a generated name)"},
    {.name = "repeats", .value = "N", .help = "trials per task and arm (default 2)"},
    {.name = "html",
     .value = "FILE",
     .help = "where to write the HTML report (default: beside the tasks)"},
    {.name = "out",
     .value = "DIR",
     .help = "a new folder for the tasks, harnesses and HTML report"},
    {0},
};

static int write_examples(const char *folder, struct bf_err *err)
{
    for (const struct bf_embedded *file = bf_examples; file->name != NULL; file++) {
        BF_FREE char *path = bf_path_join(folder, file->name);
        BF_FREE char *parent = bf_path_parent(path);
        if (bf_make_folders(parent, 0700, err) < 0 ||
            bf_file_write(path, file->data, file->size, 0644, err) < 0)
            return -1;
    }
    return 0;
}

/* Each demo has a folder of its own, so that two at once cannot read each other's half files. */
static struct bf_client *start(const struct bf_arguments *arguments, const char *folder,
                               const char *name, struct bf_experiment *experiment,
                               struct bf_err *err)
{
    BF_CLIENT *client = bf_client_open(arguments, BF_CLIENT_RUNS, err);
    if (client == NULL ||
        bf_demo_make_image(bf_client_home(client), bf_client_blobs(client), err) < 0 ||
        write_examples(folder, err) < 0)
        return NULL;
    BF_STRINGS words = {0};
    bf_strings_addf(&words, "%s/demo.yaml", folder);
    struct bf_arguments as_for_run = *arguments;
    as_for_run.words = words;
    bf_experiment_read(&as_for_run, BF_TO_RUN, experiment);
    if (experiment->manifest.name == NULL)
        experiment->manifest.name = bf_strdup(name);
    if (bf_experiment_check(experiment, err) < 0 ||
        bf_launch_submit(arguments, client, experiment, err) < 0)
        return NULL;
    return BF_TAKE(client);
}

static int finish(const struct bf_arguments *arguments, struct bf_client *client, const char *name,
                  const char *folder, struct bf_err *err)
{
    int code = bf_runs_close(client, name, bf_cli_wants_json(arguments), err);
    BF_FREE char *usual_page = bf_path_join(folder, "report.html");
    const char *page = bf_arguments_value(arguments, "html");
    page = page != NULL ? page : usual_page;
    if (code < 0 || bf_reports_write_page(client, name, page, err) < 0)
        return -1;
    (void)fflush(stdout);
    bf_log(BF_INFO, "HTML report: %s", page);
    bf_log(BF_INFO, "example tasks and harnesses: %s", folder);
    bf_log(BF_INFO, "try `boxfleet results %s`, or `boxfleet patch %s/median/scripted-checking/1`",
           name, name);
    return code;
}

static char *choose_folder(const struct bf_arguments *arguments, const char *made_up,
                           struct bf_err *err)
{
    const char *named = bf_arguments_value(arguments, "out");
    if (named == NULL) {
        BF_FREE char *home = bf_cli_home(arguments);
        return bf_format("%s/demos/%s", home, made_up);
    }
    if (*named != '\0' && access(named, F_OK) < 0)
        return bf_strdup(named);
    bf_err_set(err, BF_EINPUT,
               "--out \"%s\" is not a new folder; name a folder that does not exist yet", named);
    return NULL;
}

static int run(const struct bf_arguments *arguments, struct bf_err *err)
{
    BF_FREE char *made_up = bf_format("demo-%s", bf_random_hex(6).hex);
    BF_FREE char *folder = choose_folder(arguments, made_up, err);
    if (folder == NULL)
        return -1;
    BF_EXPERIMENT experiment = {0};
    BF_CLIENT *client = start(arguments, folder, made_up, &experiment, err);
    if (client == NULL)
        return -1;
    bf_log(BF_INFO, "both harnesses are scripts, not models: they apply prepared edits, and one of "
                    "them checks its work; the boxes, tests and statistics are real");
    if (bf_runs_follow(client, experiment.manifest.name, err) < 0)
        return -1;
    return finish(arguments, client, experiment.manifest.name, folder, err);
}

const struct bf_command bf_command_demo = {
    .name = "demo",
    .topic = BF_TOPIC_SETUP,
    .usage = "[options]",
    .summary = "compare two scripted harnesses, with no registry, key or network",
    .details =
        "Builds a small image from this machine's static BusyBox, and runs twelve small tasks\n"
        "with real tests under two harnesses that are scripts, not models. Prints the verdict\n"
        "and writes an HTML report.",
    .examples = "boxfleet demo\n"
                "boxfleet demo --repeats 4 --html demo.html\n"
                "boxfleet demo --name demo --out examples",
    .options = {options},
    .run = run,
};
