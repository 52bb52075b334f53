#include "base/log.h"
#include "base/text.h"
#include "cli/client/runs.h"
#include "cli/command.h"

static const struct bf_option options[] = {
    {.name = "finish", .help = "start no more trials, but let those that are running finish"},
    {0},
};

/* A host that is out of reach cannot confirm, so the wait has an end. */
static cJSON *wait_for_stop(struct bf_client *client, const char *run, struct bf_err *err)
{
    enum { QUIET_SECONDS = 15 };
    for (int64_t seq = 0;;) {
        BF_JSON *status = bf_runs_status_after(client, run, seq, QUIET_SECONDS, err);
        if (status == NULL)
            return NULL;
        if (!bf_same(bf_json_text(status, "state"), "running") ||
            bf_json_integer(status, "seq", 0) == seq)
            return BF_TAKE(status);
        seq = bf_json_integer(status, "seq", 0);
    }
}

static int cancel_run(const struct bf_arguments *arguments, struct bf_err *err)
{
    const char *run = arguments->words.items[0];
    bool gently = bf_arguments_has(arguments, "finish");
    BF_CLIENT *client = bf_client_open(arguments, BF_CLIENT_READS, err);
    if (client == NULL ||
        bf_runs_post(client, run, gently ? "/hold" : "/cancel", NULL, NULL, err) < 0)
        return -1;
    BF_JSON *status = gently ? bf_runs_status(client, run, err) : wait_for_stop(client, run, err);
    if (status == NULL)
        return -1;
    const char *state = bf_json_text(status, "state");
    if (bf_cli_wants_json(arguments))
        bf_cli_print_json(status);
    else if (bf_same(state, "done"))
        bf_log(BF_INFO, "%s had finished already.", run);
    else
        bf_log(BF_INFO, "%s is %s; `boxfleet resume %s` continues it.", run,
               bf_same(state, "running") ? "stopping" : "stopped", run);
    return BF_EXIT_DONE;
}

const struct bf_command bf_command_cancel = {
    .name = "cancel",
    .topic = BF_TOPIC_RUNS,
    .usage = "RUN [--finish]",
    .summary = "stop a run",
    .details =
        "Finished trials are kept. The others become `cancelled`, which never counts as a failure.",
    .examples = "boxfleet cancel nightly\nboxfleet cancel nightly --finish",
    .options = {options},
    .min_words = 1,
    .max_words = 1,
    .run = cancel_run,
};
