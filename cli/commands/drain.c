#include "cli/client/drain.h"

static int run(const struct bf_arguments *arguments, struct bf_err *err)
{
    return bf_cli_set_drain(arguments, true, err);
}

const struct bf_command bf_command_drain = {
    .name = "drain",
    .topic = BF_TOPIC_FLEET,
    .usage = "HOST",
    .summary = "stop sending jobs to a host, and let its running jobs finish",
    .examples = "boxfleet drain node-3",
    .min_words = 1,
    .max_words = 1,
    .run = run,
};
