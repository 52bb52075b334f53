#include "cli/run/closing.h"

#include "base/log.h"
#include "base/text.h"
#include "bench/report/report.h"
#include "cli/client/runs.h"
#include "cli/command.h"
#include "cli/results/refusals.h"
#include "cli/run/follow.h"
#include "cli/run/patch_groups.h"
#include "cli/run/words.h"

#include <stdlib.h>
#include <string.h>

struct closing {
    struct bf_report *report; /* NULL where the results go out as JSON */
    bool on_project;
    bool race_is_over;
    struct bf_manifest manifest;
    struct bf_patch_groups patches;
    size_t errors;
    size_t final_errors; /* of those */
    bool can_retry;
    size_t cancelled;
    char *first_error;
    char *first_detail;
    struct bf_strings refused_packages;
};

static void closing_free(struct closing *closing)
{
    bf_report_drop(&closing->report);
    bf_manifest_free(&closing->manifest);
    bf_patch_groups_free(&closing->patches);
    free(closing->first_error);
    free(closing->first_detail);
    bf_strings_free(&closing->refused_packages);
}

/* An arm that the user dropped is out of the results, and `resume` retries no dropped arm. */
static void see_error(struct closing *closing, const struct bf_trial *trial)
{
    const struct bf_arm *arm = bf_manifest_arm(&closing->manifest, trial->arm);
    enum bf_dropped dropped = arm != NULL ? arm->dropped : BF_NOT_DROPPED;
    if (dropped == BF_DROPPED_BY_USER)
        return;
    closing->final_errors += bf_trial_error_is_final(trial);
    closing->can_retry |=
        !bf_trial_error_is_final(trial) && dropped == BF_NOT_DROPPED && !closing->race_is_over;
    if (closing->errors++ == 0) {
        closing->first_error = bf_strdup(trial->id);
        closing->first_detail = bf_strdup(trial->detail);
    }
}

static void see(void *context, const struct bf_trial *trial)
{
    struct closing *closing = context;
    closing->cancelled += trial->outcome == BF_CANCELLED && !bf_same(trial->reason, "dropped") &&
                          !bf_same(trial->reason, "beaten");
    if (trial->outcome == BF_ERRORED)
        see_error(closing, trial);
    bf_refusals_add(&closing->refused_packages, &trial->refused_packages);
    if (closing->report != NULL)
        bf_report_add_trial(closing->report, trial);
    if (closing->on_project)
        bf_patch_groups_add(&closing->patches, trial);
}

static int print_tables(struct bf_client *client, const cJSON *status, struct closing *closing,
                        struct bf_err *err)
{
    const char *run = bf_json_text(status, "run");
    closing->report = bf_report_new(NULL);
    if (bf_report_add_run(closing->report, &closing->manifest, status, err) < 0)
        return -1;
    closing->on_project = bf_manifest_has_project(&closing->manifest);
    if (bf_runs_trials(client, run, see, closing, err) < 0 ||
        bf_report_finish(closing->report, err) < 0)
        return -1;
    bf_report_print_closing(closing->report, stdout);
    if (closing->on_project)
        bf_patch_groups_print(&closing->patches);
    return 0;
}

static void tell_errors(const struct closing *closing, const char *run)
{
    BF_FREE char *cure = closing->can_retry
                             ? bf_format("; `boxfleet resume %s --errors` retries such trials", run)
                             : bf_strdup("");
    bf_log(BF_INFO, "%zu trial%s ended in an error: see `boxfleet logs %s`%s.", closing->errors,
           bf_plural(closing->errors), closing->first_error, cure);
    if (closing->first_detail != NULL)
        bf_log(BF_INFO, "The first error: %.*s", (int)strcspn(closing->first_detail, "\n"),
               closing->first_detail);
    if (closing->final_errors > 0)
        bf_log(BF_INFO,
               "`resume --errors` skips %zu of them, because the agent may have caused the error "
               "(too_large, or no_reward or bad_reward from a verifier that shares the agent's "
               "box). If the task caused it, fix the task and start a new run.",
               closing->final_errors);
}

int bf_runs_close(struct bf_client *client, const char *run, bool json, struct bf_err *err)
{
    BF_AUTO(closing_free) struct closing closing = {0};
    BF_JSON *status = bf_runs_status(client, run, err);
    if (status == NULL || bf_runs_manifest(client, run, &closing.manifest, err) < 0)
        return -1;
    const char *reason = bf_json_text(status, "reason");
    closing.race_is_over = closing.manifest.settings.race && bf_same(reason, "decided");
    if ((json ? bf_runs_print_json(client, status, NULL, see, &closing, err)
              : print_tables(client, status, &closing, err)) < 0)
        return -1;
    (void)fflush(stdout);

    bf_refusals_tell(&closing.refused_packages);
    if (closing.errors > 0)
        tell_errors(&closing, run);
    if (closing.race_is_over) {
        bf_log(BF_INFO,
               "The race is over. `boxfleet resume %s --no-race` runs every arm to the end.", run);
    } else if (reason != NULL) {
        BF_FREE char *why = bf_stop_words(status);
        bf_log(BF_INFO,
               "The run stopped %s\n%zu trial%s left; `boxfleet resume %s%s` continues the run.",
               why, closing.cancelled, closing.cancelled == 1 ? " is" : "s are", run,
               bf_same(reason, "max_cost") ? " --max-cost USD" : "");
    }
    bool stopped_short = reason != NULL && !bf_same(reason, "decided");
    return closing.errors > 0 || stopped_short ? BF_EXIT_LOOK : BF_EXIT_DONE;
}

int bf_runs_follow_or_detach(struct bf_client *client, const char *run, bool detach, bool json,
                             struct bf_err *err)
{
    if (!detach)
        return bf_runs_follow(client, run, err) < 0 ? -1 : bf_runs_close(client, run, json, err);
    bf_log(BF_INFO, "The run continues in the background; `boxfleet wait %s` follows it.", run);
    if (!json) {
        (void)puts(run);
        return BF_EXIT_DONE;
    }
    BF_JSON *status = bf_runs_status(client, run, err);
    return status != NULL ? bf_runs_print_json(client, status, NULL, NULL, NULL, err) : -1;
}
