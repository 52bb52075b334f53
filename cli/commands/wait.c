#include "cli/client/runs.h"
#include "cli/command.h"
#include "cli/run/closing.h"
#include "cli/run/follow.h"

static int wait_for_run(const struct bf_arguments *arguments, struct bf_err *err)
{
    const char *run = arguments->words.items[0];
    BF_CLIENT *client = bf_client_open(arguments, BF_CLIENT_READS, err);
    if (client == NULL || bf_runs_watch(client, run, err) < 0)
        return -1;
    return bf_runs_close(client, run, bf_cli_wants_json(arguments), err);
}

const struct bf_command bf_command_wait = {
    .name = "wait",
    .topic = BF_TOPIC_RUNS,
    .usage = "RUN",
    .summary = "follow a run until it ends",
    .details = "Prints the same results and has the same exit code as `run`. Ctrl-C does not stop "
               "the run.",
    .examples =
        "boxfleet run tasks/ --harness oracle --name nightly --detach && boxfleet wait nightly",
    .min_words = 1,
    .max_words = 1,
    .run = wait_for_run,
};
