#include "worker/worker.h"
#include "base/files.h"
#include "base/local_disk.h"
#include "cli/worker_options.h"
#include "proto/job.h"

#include <limits.h>
#include <stdlib.h>
#include <unistd.h>

static const struct bf_option local_options[] = {
    {.name = "local",
     .value = "SOCKET",
     .help = "for the local scheduler, which starts its own worker"},
    {.name = "blobs", .value = "DIR", .help = "with --local: that scheduler's folder of blobs"},
    {0},
};

static int run(const struct bf_arguments *arguments, struct bf_err *err)
{
    char host_name[HOST_NAME_MAX + 1] = "";
    gethostname(host_name, sizeof host_name - 1);
    const char *socket = bf_arguments_value(arguments, "local");
    BF_FREE char *home = bf_cli_home(arguments);
    BF_FREE char *local_url = socket != NULL ? bf_format("unix:%s", socket) : NULL;
    BF_JSON *labels = cJSON_CreateObject();
    struct bf_worker_config config = {
        .home = home,
        .name = socket != NULL        ? "local"
                : bf_is_id(host_name) ? host_name
                                      : "worker",
        .scheduler = socket != NULL ? local_url : bf_cli_scheduler(arguments),
        .token_file = bf_arguments_value(arguments, "token-file"),
        .local = socket != NULL,
        .scheduler_blobs = socket != NULL ? bf_arguments_value(arguments, "blobs") : NULL,
        .open_network = socket != NULL,
    };
    if (bf_worker_options_read(arguments, labels, &config, err) < 0)
        return -1;
    if (config.scheduler == NULL)
        return bf_fail(err, BF_EINPUT,
                       "a worker needs --scheduler URL and --token-file FILE; on one machine, "
                       "`boxfleet run` starts its own");
    /* The local scheduler decides when its worker goes. */
    if (config.local)
        config.idle_seconds = 0;
    if (bf_make_folders(home, 0700, err) < 0 || bf_check_local_disk(home, err) < 0)
        return -1;
    BF_AUTO(bf_gpus_free) struct bf_gpus gpus = {0};
    if (bf_worker_options_find_gpus(arguments, &gpus, err) < 0)
        return -1;
    config.gpus = gpus;
    return bf_worker_run(&config, err) < 0 ? -1 : BF_EXIT_DONE;
}

const struct bf_command bf_command_worker = {
    .name = "worker",
    .topic = BF_TOPIC_FLEET,
    .usage = "--scheduler URL --token-file FILE [options]",
    .summary = "run a scheduler's jobs in boxes on this machine",
    .details =
        "Each option has an environment variable, such as BOXFLEET_WORKER_MEMORY, which the local\n"
        "worker also reads. On SIGTERM or Ctrl-C, the worker lets running boxes finish and then\n"
        "exits. On a second signal it exits at once; its boxes keep running, and the next worker\n"
        "with the same name adopts them.",
    .examples = "boxfleet worker --scheduler https://head:7878 --token-file worker.token\n"
                "boxfleet worker --scheduler https://head:7878 --token-file worker.token --cpus 32 "
                "--memory 100g --disk 400g --network",
    .options = {bf_worker_options, local_options},
    .no_json = true,
    .run = run,
};
