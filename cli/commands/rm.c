#include "base/log.h"
#include "base/text.h"
#include "bench/box/kept.h"
#include "cli/box/result.h"
#include "cli/client/jobs.h"
#include "cli/client/runs.h"
#include "cli/command.h"
#include "cli/review/show.h"

#include <unistd.h>

static const struct bf_option options[] = {
    {.name = "yes", .letter = 'y', .help = "do not ask before deleting results that cost money"},
    {0},
};

/* Fails with BF_ECONFLICT if the person at the terminal says no. */
static int ask_if_paid_for(const struct bf_arguments *arguments, struct bf_client *client,
                           const char *run, struct bf_err *err)
{
    if (bf_arguments_has(arguments, "yes") || !isatty(STDIN_FILENO))
        return 0;
    BF_JSON *status = bf_runs_status(client, run, err);
    double spent = bf_json_number(status, "spent_usd", 0);
    if (status == NULL)
        return err->code == BF_EMISSING ? 0 : -1;
    if (spent <= 0 || bf_same(bf_json_text(status, "state"), "running"))
        return 0;
    BF_FREE char *question =
        bf_format("These results cost $%.*f. Delete", spent < 0.01 ? 4 : 2, spent);
    if (bf_cli_confirm(question, run, false, err) == 1)
        return 0;
    return bf_fail(err, BF_ECONFLICT, "%s was not removed", run);
}

static int remove_result(const struct bf_arguments *arguments, const char *id, struct bf_err *err)
{
    BF_CLIENT *client = bf_client_open(arguments, BF_CLIENT_READS_HERE, err);
    BF_JSON *group = client != NULL ? bf_jobs_await(client, id, 0, err) : NULL;
    BF_FREE char *path = bf_format("/v1/groups/%s", id);
    return group == NULL ? -1 : bf_client_call(client, "DELETE", path, NULL, NULL, err);
}

/* A run comes first, so that one command never removes two things of one name. */
static int remove_one(const struct bf_arguments *arguments, struct bf_client *client,
                      const char *name, struct bf_err *err)
{
    BF_FREE char *home = bf_cli_home(arguments);
    if (ask_if_paid_for(arguments, client, name, err) < 0)
        return -1;
    if (bf_runs_remove(client, name, err) == 0) {
        if (bf_kept_exists(home, name))
            bf_log(BF_INFO, "A kept box is also named %s; run the same command again to remove it.",
                   name);
        return 0;
    }
    if (err->code == BF_EMISSING && bf_is_box_id(name))
        return remove_result(arguments, name, err);
    if (err->code != BF_EMISSING || !bf_kept_exists(home, name))
        return -1;
    return bf_kept_remove(home, name, err);
}

static int remove_runs(const struct bf_arguments *arguments, struct bf_err *err)
{
    BF_CLIENT *client = bf_client_open(arguments, BF_CLIENT_READS, err);
    if (client == NULL)
        return -1;
    BF_JSON *answer = cJSON_CreateObject();
    cJSON *removed = cJSON_AddArrayToObject(answer, "removed");
    for (size_t i = 0; i < arguments->words.count; i++) {
        const char *run = arguments->words.items[i];
        if (remove_one(arguments, client, run, err) < 0)
            return -1;
        cJSON_AddItemToArray(removed, cJSON_CreateString(run));
        bf_log(BF_INFO, "Removed %s.", run);
    }
    if (bf_cli_wants_json(arguments))
        bf_cli_print_json(answer);
    return BF_EXIT_DONE;
}

const struct bf_command bf_command_rm = {
    .name = "rm",
    .topic = BF_TOPIC_RUNS,
    .usage = "RUN... [--yes]\nBOX...",
    .summary = "delete runs, kept boxes and boxes' results",
    .details = "A run that is running must be cancelled first. `gc` then frees the space that its "
               "files took.\nAt a terminal, rm asks before it deletes a run that cost money.",
    .examples = "boxfleet rm pilot && boxfleet gc",
    .options = {options},
    .min_words = 1,
    .max_words = BF_ANY_WORDS,
    .run = remove_runs,
};
