/* Going on with a run, and changing it: its size, its limits, its arms and their addresses. The
 * manifest is changed first, and then the jobs are brought into line with it. */
#include "bench/service/changes.h"

#include "base/text.h"
#include "base/units.h"
#include "bench/run/judges.h"
#include "bench/run/planner.h"
#include "bench/service/stop_rules.h"

#include <inttypes.h>
#include <stdlib.h>

struct arm_move {
    char *arm;
    cJSON *upstreams;
};

/* A number that is 0 stays as it is. */
struct resume_request {
    cJSON *secrets;
    bool errors;
    int64_t repeats;
    int64_t sample;
    double max_cost_usd;
    int64_t parallel;
    int64_t max_requests;
    int64_t max_rpm;
    bool no_race;
    struct bf_arm *arms;
    size_t arm_count;
    struct bf_strings drop_arms;
    struct arm_move *moves;
    size_t move_count;
};

static const struct bf_field move_fields[] = {
    BF_FIELD(arm_move, arm, BF_TEXT),
    BF_FIELD(arm_move, upstreams, BF_MAP),
};
static const struct bf_shape move_shape = BF_SHAPE(arm_move, move_fields);

static const struct bf_field request_fields[] = {
    BF_FIELD(resume_request, secrets, BF_MAP),
    BF_FIELD(resume_request, errors, BF_FLAG),
    BF_FIELD(resume_request, repeats, BF_INTEGER),
    BF_FIELD(resume_request, sample, BF_INTEGER),
    BF_FIELD(resume_request, max_cost_usd, BF_NUMBER),
    BF_FIELD(resume_request, parallel, BF_INTEGER),
    BF_FIELD(resume_request, max_requests, BF_INTEGER),
    BF_FIELD(resume_request, max_rpm, BF_INTEGER),
    BF_FIELD(resume_request, no_race, BF_FLAG),
    BF_FIELD_LIST(resume_request, arms, arm_count, &bf_arm_shape),
    BF_FIELD(resume_request, drop_arms, BF_TEXTS),
    BF_FIELD_LIST(resume_request, moves, move_count, &move_shape),
};
static const struct bf_shape request_shape = BF_SHAPE(resume_request, request_fields);

static void request_free(struct resume_request *request)
{
    bf_record_free(&request_shape, request);
}

/* The manifest */

static int grow(const struct resume_request *request, struct bf_manifest *manifest,
                struct bf_err *err)
{
    struct bf_settings *settings = &manifest->settings;
    int64_t tasks = (int64_t)manifest->task_count;
    int64_t sampled = settings->sample > 0 && settings->sample < tasks ? settings->sample : tasks;
    if (request->repeats != 0 && request->repeats < settings->repeats)
        return bf_fail(err, BF_EINPUT,
                       "--repeats is the total, and the run has %" PRId64 " already",
                       settings->repeats);
    if (request->sample != 0 && request->sample < sampled)
        return bf_fail(err, BF_EINPUT,
                       "--sample is the total, and the run has %" PRId64 " tasks already", sampled);
    settings->repeats = request->repeats != 0 ? request->repeats : settings->repeats;
    settings->sample = request->sample != 0 ? request->sample : settings->sample;
    return 0;
}

static int change_limits(const struct resume_request *request, struct bf_manifest *manifest,
                         struct bf_err *err)
{
    struct bf_settings *settings = &manifest->settings;
    if (request->max_cost_usd < 0 || request->parallel < 0 || request->max_requests < 0 ||
        request->max_rpm < 0)
        return bf_fail(err, BF_EINPUT, "a limit must be above 0");
    if (request->max_cost_usd > 0)
        settings->max_cost_usd = request->max_cost_usd;
    if (request->parallel > 0)
        settings->parallel = request->parallel;
    if (request->max_requests > 0)
        settings->max_requests = request->max_requests;
    if (request->max_rpm > 0)
        settings->max_rpm = request->max_rpm;
    bool calls_a_model = false;
    for (const struct bf_arm *arm = manifest->arms;
         arm < BF_PAST(manifest->arms, manifest->arm_count); arm++) {
        calls_a_model |= arm->api != NULL;
        if (settings->max_cost_usd > 0 && arm->api != NULL && !(arm->price.input >= 0) &&
            arm->dropped != BF_DROPPED_BY_USER)
            return bf_fail(err, BF_EINPUT,
                           "--max-cost needs a price for each model, and the arm %s has none",
                           arm->name);
    }
    for (size_t i = 0; i < settings->judge_count && settings->max_cost_usd > 0; i++) {
        const struct bf_task *task = bf_task_that_calls(manifest, &settings->judges[i]);
        if (task != NULL && !(settings->judges[i].price.input >= 0))
            return bf_fail(err, BF_EINPUT,
                           "--max-cost needs a price for each model, and the judge of %s has none",
                           task->name);
    }
    if (!calls_a_model && request->max_requests + request->max_rpm > 0)
        return bf_fail(err, BF_EINPUT, "no arm of %s calls a model, so it has no requests to limit",
                       manifest->name);
    return 0;
}

static struct bf_arm *find_arm(const struct bf_manifest *manifest, const char *name,
                               struct bf_err *err)
{
    struct bf_arm *arm = bf_manifest_arm(manifest, name);
    if (arm == NULL)
        bf_err_set(err, BF_EINPUT, "%s has no arm \"%.200s\"; `boxfleet status %s` lists its arms",
                   manifest->name, name != NULL ? name : "", manifest->name);
    return arm;
}

static void set_address(struct bf_arm *arm, const cJSON *upstreams)
{
    cJSON_Delete(arm->upstreams);
    arm->upstreams = cJSON_Duplicate(upstreams, true);
}

/* The rest of its trials will not run beside the other arms'. */
static void bring_back(struct bf_arm *arm, int64_t now)
{
    if (arm->dropped != BF_NOT_DROPPED)
        arm->added_at = now;
    arm->dropped = BF_NOT_DROPPED;
}

/* An arm that the run has already is not added twice. It takes the new address, and comes back if
 * it was dropped. */
static int add_arms(const struct resume_request *request, struct bf_manifest *manifest,
                    struct bf_err *err)
{
    if (request->arm_count > 0 && bf_manifest_may_stop_early(manifest))
        return bf_fail(err, BF_EINPUT,
                       "%s may stop early, by a test that depends on its number of arms. Start a "
                       "new race with the new arm, or add --no-race to run every arm to the end",
                       manifest->name);
    int64_t now = bf_wall_ms();
    for (const struct bf_arm *arm = request->arms; arm < BF_PAST(request->arms, request->arm_count);
         arm++) {
        struct bf_arm *known = bf_manifest_arm(manifest, arm->name);
        if (known != NULL && !bf_same(bf_arm_identity(known, &manifest->settings).hex,
                                      bf_arm_identity(arm, &manifest->settings).hex))
            return bf_fail(err, BF_ECONFLICT, "%s has another arm named %s; try again",
                           manifest->name, arm->name);
        if (known == NULL) {
            known = BF_APPEND(manifest->arms, manifest->arm_count);
            bf_record_copy(&bf_arm_shape, arm, known);
            known->added_at = now;
        }
        set_address(known, arm->upstreams);
        bring_back(known, now);
    }
    return 0;
}

static int drop_arms(const struct bf_strings *names, struct bf_manifest *manifest,
                     struct bf_err *err)
{
    for (size_t i = 0; i < names->count; i++) {
        struct bf_arm *arm = find_arm(manifest, names->items[i], err);
        if (arm == NULL)
            return -1;
        arm->dropped = BF_DROPPED_BY_USER;
        manifest->settings.stop_when_decided = false;
    }
    for (size_t i = 0; i < manifest->arm_count; i++)
        if (manifest->arms[i].dropped != BF_DROPPED_BY_USER)
            return 0;
    return bf_fail(err, BF_EINPUT, "that would leave %s with no arm; `boxfleet cancel %s` stops it",
                   manifest->name, manifest->name);
}

static int move_arms(const struct resume_request *request, struct bf_manifest *manifest,
                     struct bf_err *err)
{
    for (const struct arm_move *move = request->moves;
         move < BF_PAST(request->moves, request->move_count); move++) {
        struct bf_arm *arm = find_arm(manifest, move->arm, err);
        if (arm == NULL)
            return -1;
        if (arm->api == NULL || bf_json_text(move->upstreams, arm->api) == NULL)
            return bf_fail(err, BF_EINPUT, "the arm %s calls no model at such an address",
                           arm->name);
        set_address(arm, move->upstreams);
    }
    return 0;
}

static void clear_beaten(struct bf_manifest *manifest)
{
    int64_t now = bf_wall_ms();
    for (size_t i = 0; i < manifest->arm_count; i++)
        if (manifest->arms[i].dropped == BF_DROPPED_BY_RACE)
            bring_back(&manifest->arms[i], now);
}

/* Marks the arms that are beaten as things now stand. Returns 1 if only one arm is left. */
static int mark_beaten(const struct bf_stored_run *stored, struct bf_manifest *manifest,
                       struct bf_err *err)
{
    if (!manifest->settings.race)
        return 0;
    struct bf_stop_rules *rules = bf_stop_rules_new(manifest);
    int status = bf_stored_run_trials(stored, 0, bf_stop_rules_see, rules, err);
    (void)bf_stop_rules_check(rules);
    if (status == 0)
        status = bf_stop_rules_arms_left(rules) == 1;
    int64_t now = bf_wall_ms();
    for (size_t i = 0; status >= 0 && i < manifest->arm_count; i++) {
        struct bf_arm *arm = &manifest->arms[i];
        if (arm->dropped != BF_DROPPED_BY_USER && bf_stop_rules_is_beaten(rules, i))
            arm->dropped = BF_DROPPED_BY_RACE;
        else if (arm->dropped == BF_DROPPED_BY_RACE)
            bring_back(arm, now);
    }
    bf_stop_rules_free(rules);
    return status;
}

static int change_manifest(const struct resume_request *request, const struct bf_stored_run *stored,
                           struct bf_manifest *manifest, struct bf_err *err)
{
    /* Going on past a known answer makes it a run of a fixed size. */
    if (request->no_race || bf_same(stored->status.reason, "decided"))
        manifest->settings.stop_when_decided = false;
    if (request->no_race) {
        manifest->settings.race = false;
        clear_beaten(manifest);
    }
    if (grow(request, manifest, err) < 0 || add_arms(request, manifest, err) < 0 ||
        drop_arms(&request->drop_arms, manifest, err) < 0 ||
        move_arms(request, manifest, err) < 0 || change_limits(request, manifest, err) < 0)
        return -1;
    return bf_manifest_check(manifest, err);
}

/* The jobs */

struct resumption {
    const struct bf_manifest *manifest;
    struct bf_planner *planner;
    struct bf_submission *submission;
    bool goes_on; /* otherwise it only cancels what dropped arms have left */
    bool errors;
    bool moves;
    /* Only jobs that were made under a limit keep to it, so those that wait are replaced. */
    bool new_limit_on_trials;
    bool new_limit_on_model;
    struct bf_meter *new_cap; /* NULL unless the run had none */
};

static bool is_outdated(const struct resumption *resumption, const struct bf_tag *tag)
{
    return resumption->new_limit_on_trials ||
           (resumption->new_cap != NULL && resumption->manifest->settings.judge_count > 0) ||
           (tag->calls_model &&
            (resumption->new_limit_on_model || (resumption->moves && !tag->follows_moves)));
}

static void resume_trial(void *context, const struct bf_history *history,
                         const struct bf_trial *trial)
{
    const struct resumption *resumption = context;
    const struct bf_trial_job *agent = bf_history_agent(history);
    const struct bf_arm *arm = bf_manifest_arm(resumption->manifest, trial->arm);
    bf_plan_keep(resumption->planner, history);
    if (resumption->new_cap != NULL && trial->cost_usd > 0)
        resumption->new_cap->spent += trial->cost_usd;
    if (resumption->new_cap != NULL && trial->judge_cost_usd > 0)
        resumption->new_cap->spent += trial->judge_cost_usd;
    if (arm != NULL && arm->dropped != BF_NOT_DROPPED) {
        if (agent->state < BF_JOB_DONE)
            bf_strings_add(&resumption->submission->cancels, agent->id);
        return;
    }
    if (!resumption->goes_on)
        return;
    bool cancelled_for_good = trial->outcome == BF_CANCELLED &&
                              history->jobs[history->job_count - 1].state >= BF_JOB_DONE;
    if (agent->state == BF_JOB_QUEUED && is_outdated(resumption, &agent->tag))
        bf_plan_replacement(resumption->planner, history);
    else if (cancelled_for_good || (resumption->errors && trial->outcome == BF_ERRORED))
        bf_plan_again(resumption->planner, history, trial);
}

/* Jobs keep the address that they were made with, so each resume tells them the present one. */
static void add_addresses(const struct bf_manifest *manifest, cJSON *secrets)
{
    for (const struct bf_arm *arm = manifest->arms;
         arm < BF_PAST(manifest->arms, manifest->arm_count); arm++) {
        if (arm->upstreams == NULL)
            continue;
        BF_FREE char *name = bf_format(BF_SECRET_MOVED "%s", arm->name);
        BF_FREE char *upstreams = bf_json_print(arm->upstreams);
        bf_json_set_text(secrets, name, upstreams);
    }
}

static int plan_jobs(const struct bf_stored_run *stored, struct resumption resumption,
                     bool adds_cap, struct bf_err *err)
{
    struct bf_submission *out = resumption.submission;
    BF_PLANNER *planner = resumption.planner = bf_planner_new(resumption.manifest, out);
    for (size_t i = 0; adds_cap && i < out->meter_count; i++)
        if (out->meters[i].kind == BF_METER_SPEND)
            resumption.new_cap = &out->meters[i];
    if (bf_stored_run_histories(stored, resume_trial, &resumption, err) < 0)
        return -1;
    if (resumption.goes_on)
        bf_plan_the_rest(planner);
    return 0;
}

int bf_change_resume(const struct bf_store_paths *store, const char *run, const cJSON *body,
                     struct bf_submission *out, struct bf_err *err)
{
    BF_AUTO(request_free) struct resume_request request = {0};
    BF_STORED_RUN stored = {0};
    BF_MANIFEST manifest = {0};
    if (bf_record_read(&request_shape, body, &request, err) < 0 ||
        bf_change_open(store, run, &stored, &manifest, err) < 0)
        return -1;
    const struct bf_settings *before = &manifest.settings;
    bool adds_cap = request.max_cost_usd > 0 && before->max_cost_usd == 0;
    struct resumption resumption = {
        .manifest = &manifest,
        .submission = out,
        .errors = request.errors,
        .moves = request.move_count > 0,
        .new_limit_on_trials = request.parallel > 0 && before->parallel == 0,
        .new_limit_on_model = adds_cap || (request.max_rpm > 0 && before->max_rpm == 0) ||
                              (request.max_requests > 0 && before->max_requests == 0)};
    int decided = -1;
    if (change_manifest(&request, &stored, &manifest, err) < 0 ||
        (decided = mark_beaten(&stored, &manifest, err)) < 0)
        return -1;
    if (adds_cap && stored.status.state == BF_RUN_RUNNING)
        return bf_fail(err, BF_ECONFLICT,
                       "%s is running without a cap, and its running boxes would ignore a new one; "
                       "run `boxfleet cancel %s` first",
                       manifest.name, manifest.name);
    if (decided && request.drop_arms.count == 0)
        return bf_fail(err, BF_EINPUT,
                       "the race %s has a winner, so nothing is left to run; --no-race runs every "
                       "arm to the end",
                       manifest.name);
    resumption.goes_on = !decided;
    if (plan_jobs(&stored, resumption, adds_cap, err) < 0)
        return -1;
    out->reopen = !decided;
    if (out->reopen) {
        out->secrets = request.secrets != NULL ? BF_TAKE(request.secrets) : cJSON_CreateObject();
        add_addresses(&manifest, out->secrets);
    }
    return 0;
}

int bf_change_drop_beaten(const struct bf_store_paths *store, const char *run, const cJSON *body,
                          struct bf_submission *out, struct bf_err *err)
{
    BF_STORED_RUN stored = {0};
    BF_MANIFEST manifest = {0};
    if (bf_change_open(store, run, &stored, &manifest, err) < 0)
        return -1;
    /* A resume may have come between the decision and this change. */
    struct bf_arm *arm = bf_manifest_arm(&manifest, cJSON_GetStringValue(body));
    if (manifest.settings.race && arm != NULL && arm->dropped == BF_NOT_DROPPED)
        arm->dropped = BF_DROPPED_BY_RACE;
    return plan_jobs(&stored, (struct resumption){.manifest = &manifest, .submission = out}, false,
                     err);
}
