#include "base/log.h"
#include "base/text.h"
#include "bench/model/model.h"
#include "cli/box/ports.h"
#include "cli/box/prepare.h"
#include "cli/box/preview.h"
#include "cli/box/result.h"
#include "cli/box/watch.h"
#include "cli/command.h"
#include "cli/results/refusals.h"
#include "cli/review/box_patch.h"

#include <math.h>
#include <stdlib.h>

extern const struct bf_command bf_command_box;

static void show_traffic(const struct bf_traffic *traffic)
{
    if (traffic->requests == 0)
        return;
    BF_FREE char *cost = isnan(traffic->cost_usd) ? bf_strdup("cost unknown")
                                                  : bf_format("$%.4f", traffic->cost_usd);
    bf_log(BF_INFO, "%lld model request%s, %lld tokens in and %lld out, %s",
           (long long)traffic->requests, bf_plural((size_t)traffic->requests),
           (long long)traffic->input, (long long)traffic->output, cost);
}

static void print_json(const struct bf_box_session *session, int exit_code, const char *patch)
{
    BF_JSON *json = cJSON_CreateObject();
    bf_json_set_number(json, "exit_code", exit_code);
    bf_json_set_text(json, "patch", patch);
    bf_json_set_text(json, "box", session->submission.group);
    bf_json_set(json, "result", bf_record_json(&bf_result_shape, &session->result));
    bf_cli_print_json(json);
}

static int tell(const struct bf_err *err)
{
    bf_log(BF_ERROR, "%s", err->msg);
    return BF_EXIT_FAILED;
}

/* Returns the exit code. A session that cannot be kept now is kept when the box is resumed. */
static int keep(struct bf_box_session *session, struct bf_kept *kept, int exit_code)
{
    struct bf_err err;
    if (kept != NULL && bf_kept_collect(kept, session->client, &err) < 0) {
        session->stays = true;
        return tell(&err);
    }
    if (kept != NULL && kept->record.files != NULL)
        bf_log(BF_INFO, "To continue in this box: boxfleet box --resume %s", kept->name);
    return exit_code;
}

/* The work comes back whatever ended the command. Returns the exit code. */
static int hand_over(struct bf_box_session *session, const struct bf_arguments *arguments,
                     struct bf_kept *kept, int exit_code)
{
    struct bf_err err;
    BF_FREE char *patch = NULL;
    if (bf_box_patch_save(session, arguments, &patch, &err) < 0)
        exit_code = tell(&err);
    exit_code = keep(session, kept, exit_code);
    if (patch != NULL && bf_box_patch_offer(arguments, patch, &err) < 0)
        exit_code = tell(&err);
    if (bf_cli_wants_json(arguments))
        print_json(session, exit_code, patch);
    return exit_code;
}

static bool is_recorded(const struct bf_manifest *manifest)
{
    return manifest->arm_count > 0 && manifest->arms->api != NULL &&
           manifest->arms->model != NULL && !manifest->settings.no_trajectory;
}

static int run_box(const struct bf_arguments *arguments, struct bf_kept *kept, struct bf_err *err)
{
    BF_BOX_REQUEST request = {0};
    if (bf_box_request_read(arguments, &request, err) < 0 || bf_box_patch_check(arguments, err) < 0)
        return -1;
    struct bf_console console = bf_console_for(bf_arguments_has(arguments, "interactive"));
    console.quiet_stdout = bf_cli_wants_json(arguments);
    /* A harness has its prompt, and some would wait for more on an open pipe. */
    console.input &= request.manifest.arm_count == 0 || console.terminal;
    BF_CLIENT *client = bf_client_open(arguments, BF_CLIENT_RUNS_HERE, err);
    BF_BOX_SESSION session = {.client = client, .console = console};
    if (client == NULL || bf_box_session_prepare(&request, kept, &session, err) < 0)
        return bf_console_failure(err);

    BF_STRINGS ports = {0};
    bf_arguments_values(arguments, "publish", &ports);
    BF_FORWARDING *forwarding = bf_forwarding_start(client, session.submission.group, &ports, err);
    if (forwarding == NULL)
        return -1;

    BF_FREE char *project = realpath(arguments->words.items[0], NULL);
    struct bf_box_watch *watch =
        is_recorded(&request.manifest) && !console.terminal ? bf_box_watch_start(&session) : NULL;
    int exit_code = bf_box_session_run(&session, project != NULL ? project : "", err);
    bf_box_watch_end(watch, exit_code != 0);
    show_traffic(&session.result.traffic);
    bf_refusals_tell(&session.result.traffic.refused_packages);
    if (exit_code < 0)
        exit_code = bf_console_failure(err);
    if (bf_result_step(&session.result, BF_BOX_CHANGES) != NULL)
        return hand_over(&session, arguments, kept, exit_code);
    if (!session.stays)
        return exit_code == BF_EXIT_FAILED ? keep(&session, kept, exit_code) : exit_code;
    bf_log(BF_INFO, "`boxfleet patch %s` prints its patch once it has ended",
           session.submission.group);
    return exit_code;
}

static int run(const struct bf_arguments *arguments, struct bf_err *err)
{
    if (bf_arguments_has(arguments, "dry-run"))
        return bf_box_preview(arguments, err);
    const char *new_name = bf_arguments_value(arguments, "keep");
    const char *old_name = bf_arguments_value(arguments, "resume");
    BF_FREE char *home = bf_cli_home(arguments);
    BF_KEPT kept = {0};
    if (old_name == NULL && new_name == NULL)
        return run_box(arguments, NULL, err);
    if (old_name == NULL)
        return bf_kept_make(home, new_name, &kept, err) < 0 ? -1 : run_box(arguments, &kept, err);
    BF_AUTO(bf_arguments_free) struct bf_arguments all = {0};
    if (bf_kept_open(home, old_name, &kept, err) < 0 ||
        bf_kept_recall_options(&kept, arguments, bf_command_box.options, &all, err) < 0)
        return -1;
    return run_box(&all, &kept, err);
}

const struct bf_command bf_command_box = {
    .name = "box",
    .topic = BF_TOPIC_BOXES,
    .usage = "DIR [options] -- COMMAND...\n"
             "DIR [options] --harness H --model PROVIDER/NAME --prompt TEXT\n"
             "DIR [options] --harness H --model PROVIDER/NAME --interactive\n"
             "--resume NAME [options] [-- COMMAND...]",
    .summary = "run a command or an agent on a copy of a folder, and get a patch",
    .details = "The copy is at " BF_PROJECT_PATH
               ", without the folder's secrets. The command runs as you, with no\n"
               "capabilities and no network. The original changes only if you pass --apply.\n"
               "The exit code is the command's, or 124 on a timeout, 137 if it ran out of memory,\n"
               "or 125 if boxfleet itself failed.",
    .examples =
        "boxfleet box ~/app -- npm test\n"
        "boxfleet box ~/app --packages npm --apply -- npm install left-pad\n"
        "boxfleet box ~/app --image python:3.12 --interactive -- bash\n"
        "boxfleet box ~/app --setup 'npm ci' --keep app -i --harness codex --model openai/MODEL\n"
        "boxfleet box --resume app\n"
        "boxfleet box ~/app --harness codex --model openai/MODEL --prompt 'fix the login test'",
    .options = {bf_box_options, bf_model_options},
    .max_words = 1,
    .takes_command = true,
    .run = run,
};
