#include "base/log.h"
#include "base/text.h"
#include "cli/box/ports.h"
#include "cli/box/running.h"
#include "cli/client/jobs.h"
#include "cli/command.h"

#include <unistd.h>

enum { LOOK_AGAIN_SECONDS = 2 };

static int run(const struct bf_arguments *arguments, struct bf_err *err)
{
    const struct bf_strings *words = &arguments->words;
    BF_CLIENT *client = bf_client_open(arguments, BF_CLIENT_READS, err);
    BF_FREE char *box = client != NULL ? bf_running_find(client, words->items[0], err) : NULL;
    const struct bf_strings ports = {words->items + 1, words->count - 1};
    BF_FORWARDING *forwarding = box != NULL ? bf_forwarding_start(client, box, &ports, err) : NULL;
    if (forwarding == NULL)
        return -1;
    for (;; sleep(LOOK_AGAIN_SECONDS)) {
        BF_JSON *job = bf_client_get(client, err, "/v1/jobs/%s", box);
        if (job == NULL && err->code != BF_EMISSING)
            return -1;
        const char *state = bf_json_text(job, "state");
        if (!bf_same(state, "running") && !bf_same(state, "queued"))
            break;
    }
    bf_log(BF_INFO, "The box has ended");
    return BF_EXIT_DONE;
}

const struct bf_command bf_command_forward = {
    .name = "forward",
    .topic = BF_TOPIC_BOXES,
    .usage = "BOX [LOCAL_PORT:]PORT...",
    .summary = "forward a local port to a server in a running box",
    .details =
        "BOX is an id from `boxfleet ps`, or a running trial. The box needs no network. The local\n"
        "port defaults to the box's port; 0 picks a free port. Every user of this machine can\n"
        "connect to it. The command exits when the box ends, or on Ctrl-C.",
    .examples = "boxfleet forward BOX 3000\n"
                "boxfleet forward BOX 8080:80",
    .min_words = 2,
    .max_words = BF_ANY_WORDS,
    .no_json = true,
    .run = run,
};
