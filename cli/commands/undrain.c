#include "cli/client/drain.h"

static int run(const struct bf_arguments *arguments, struct bf_err *err)
{
    return bf_cli_set_drain(arguments, false, err);
}

const struct bf_command bf_command_undrain = {
    .name = "undrain",
    .topic = BF_TOPIC_FLEET,
    .usage = "HOST",
    .summary = "send jobs to a drained host again",
    .examples = "boxfleet undrain node-3",
    .min_words = 1,
    .max_words = 1,
    .run = run,
};
