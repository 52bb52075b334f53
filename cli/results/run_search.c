#include "cli/results/run_search.h"

#include "base/log.h"
#include "base/text.h"
#include "base/units.h"
#include "bench/trajectory/trajectory.h"
#include "cli/client/runs.h"
#include "cli/results/reports.h"
#include "cli/results/trajectories.h"

#include <math.h>
#include <stdlib.h>

#define MAX_LOG_BYTES (256 * BF_MIB)

/* Each is the name of one of a trial's files. */
const char *const bf_searched_logs[] = {"setup_log", "agent_log", "verifier_log", NULL};

static char *match_as_json(const struct bf_trial *trial, const struct bf_match *match)
{
    BF_JSON *json = cJSON_CreateObject();
    bf_json_set_text(json, "trial", trial->id);
    bf_json_set_text(json, "task", trial->task);
    bf_json_set_text(json, "arm", trial->arm);
    bf_json_set_number(json, "repeat", (double)trial->repeat);
    bf_json_set_number(json, "turn", match->turn > 0 ? (double)match->turn : NAN);
    bf_json_set_text(json, "in", match->place);
    bf_json_set_number(json, "line", (double)match->line);
    bf_json_set_text(json, "text", match->text);
    return bf_json_print(json);
}

static char *match_as_text(const char *run, const struct bf_trial *trial,
                           const struct bf_match *match)
{
    BF_FREE char *place = match->turn > 0
                              ? bf_format("turn %lld %s", (long long)match->turn, match->place)
                              : bf_format("%s line %zu", match->place, match->line);
    BF_FREE char *line = bf_format("%s/%s/%s/%d %s: %s", run, trial->task, trial->arm,
                                   (int)trial->repeat, place, match->text);
    return bf_text_line(line);
}

static void print_match(void *context, const struct bf_match *match)
{
    struct bf_run_search *state = context;
    BF_FREE char *line = state->json ? match_as_json(state->trial, match)
                                     : match_as_text(state->run, state->trial, match);
    (void)printf("%s%s\n", state->json && state->matches > 0 ? "," : "", line);
    state->matches++;
}

static void tell_unread(struct bf_run_search *state, const char *what, const struct bf_err *err)
{
    state->unread++;
    bf_log(BF_WARNING, "the %s of %s could not be searched: %s", what, state->trial->id, err->msg);
}

static void search_trajectory(struct bf_run_search *state)
{
    const struct bf_trial *trial = state->trial;
    struct bf_err err = {.code = BF_EMISSING};
    const char *blob = bf_trajectory_blob(trial->files);
    BF_JSON *trajectory = NULL;
    /* To find one imported trial the scheduler reads them all, so a stored blob is read here. */
    if (trial->outcome == BF_RUNNING)
        trajectory = bf_trajectory_fetch(state->client, trial, &err);
    else if (blob != NULL && bf_client_pull(state->client, blob, &err) == 0)
        trajectory =
            bf_trajectory_load(bf_client_blobs(state->client), trial->files, trial->arm, &err);
    if (trajectory != NULL)
        bf_search_trajectory(state->search, trajectory);
    else if (err.code == BF_EMISSING)
        state->without_trajectory++;
    else
        tell_unread(state, "trajectory", &err);
}

static void search_log(struct bf_run_search *state, const struct bf_trial *part, const char *name)
{
    struct bf_blob_source source = bf_reports_blob_source(state->client);
    BF_BUFFER text = {0};
    struct bf_err err;
    if (bf_trial_file_read(&source, bf_json_get(part->files, name), MAX_LOG_BYTES, &text, &err) < 0)
        tell_unread(state, name, &err);
    else
        bf_search_log(state->search, name, bf_buffer_text(&text), text.length);
}

static struct bf_searched_arm *arm_named(struct bf_run_search *state, const char *name)
{
    for (size_t i = 0; i < state->arm_count; i++)
        if (bf_same(state->arms[i].name, name))
            return &state->arms[i];
    struct bf_searched_arm *arm = BF_APPEND(state->arms, state->arm_count);
    arm->name = bf_strdup(name);
    return arm;
}

static void search_trial(void *context, const struct bf_trial *trial)
{
    struct bf_run_search *state = context;
    /* After an error, nobody reads the matches. */
    if (!bf_trial_filter_passes(state->filter, trial) || trial->outcome == BF_QUEUED ||
        ferror(stdout))
        return;
    size_t before = state->matches;
    state->trial = trial;
    if (bf_search_wants_trajectory(state->search))
        search_trajectory(state);
    for (size_t i = 0; i == 0 || i < trial->step_count; i++)
        for (const char *const *log = bf_searched_logs; *log != NULL; log++)
            if (bf_search_wants(state->search, *log))
                search_log(state, trial->step_count > 0 ? &trial->steps[i] : trial, *log);
    state->trials++;
    state->matching_trials += state->matches > before;
    struct bf_searched_arm *arm = arm_named(state, trial->arm);
    arm->trials++;
    arm->matching_trials += state->matches > before;
    (void)fflush(stdout);
}

int bf_run_search(struct bf_run_search *state, struct bf_err *err)
{
    state->search->visit = print_match;
    state->search->context = state;
    if (state->json)
        (void)puts("{\"matches\":[");
    if (bf_runs_trials(state->client, state->run, search_trial, state, err) < 0)
        return -1;
    if (state->json)
        (void)printf("],\"trials\":%zu,\"matching_trials\":%zu,\"without_trajectory\":%zu}\n",
                     state->trials, state->matching_trials, state->without_trajectory);
    return 0;
}

void bf_run_search_free(struct bf_run_search *state)
{
    for (size_t i = 0; i < state->arm_count; i++)
        free(state->arms[i].name);
    free(state->arms);
}
