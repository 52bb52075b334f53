#include "bench/run/trial.h"

#include "base/text.h"
#include "base/units.h"

/* Waiting for CPU for this share of a step's time may be why the step ran out of time. */
#define STARVED_SHARE 0.05
/* A wait past both of these may have tripped a time limit of the harness or of the tests. */
#define LONG_WAIT_SHARE 0.25
#define LONG_WAIT_SECONDS 60

const char *const bf_outcome_names[] = {"queued", "running",   "pass", "fail",
                                        "error",  "cancelled", NULL};

static const struct bf_field tokens_fields[] = {
    BF_FIELD(bf_tokens, input, BF_MAYBE),
    BF_FIELD(bf_tokens, cached, BF_MAYBE),
    BF_FIELD(bf_tokens, cache_write, BF_MAYBE),
    BF_FIELD(bf_tokens, output, BF_MAYBE),
};
static const struct bf_shape tokens_shape = BF_FULL_SHAPE(bf_tokens, tokens_fields);

static const struct bf_field step_fields[] = {
    BF_FIELD(bf_trial, name, BF_TEXT),
    BF_FIELD_OF(bf_trial, outcome, BF_CHOICE, bf_outcome_names),
    BF_FIELD(bf_trial, reason, BF_TEXT),
    BF_FIELD(bf_trial, detail, BF_TEXT),
    BF_FIELD(bf_trial, reward, BF_MAYBE),
    BF_FIELD(bf_trial, rewards, BF_ANY),
    BF_FIELD(bf_trial, agent_end, BF_TEXT),
    BF_FIELD(bf_trial, agent_exit_code, BF_MAYBE),
    BF_FIELD(bf_trial, agent_seconds, BF_MAYBE),
    BF_FIELD(bf_trial, verifier_seconds, BF_MAYBE),
    BF_FIELD_OF(bf_trial, tokens, BF_RECORD, &tokens_shape),
    BF_FIELD(bf_trial, cost_usd, BF_MAYBE),
    BF_FIELD(bf_trial, requests, BF_MAYBE),
    BF_FIELD(bf_trial, tool_calls, BF_MAYBE),
    BF_FIELD(bf_trial, patch_bytes, BF_MAYBE),
    BF_FIELD(bf_trial, jobs, BF_TEXTS),
    BF_FIELD(bf_trial, files, BF_ANY),
};
const struct bf_shape bf_trial_step_shape = BF_FULL_SHAPE(bf_trial, step_fields);

static const struct bf_field trial_fields[] = {
    BF_FIELD(bf_trial, id, BF_TEXT),
    BF_FIELD(bf_trial, task, BF_TEXT),
    BF_FIELD(bf_trial, arm, BF_TEXT),
    BF_FIELD(bf_trial, repeat, BF_INTEGER),
    BF_FIELD(bf_trial, position, BF_INTEGER),
    BF_FIELD_OF(bf_trial, outcome, BF_CHOICE, bf_outcome_names),
    BF_FIELD(bf_trial, reason, BF_TEXT),
    BF_FIELD(bf_trial, detail, BF_TEXT),
    BF_FIELD(bf_trial, reward, BF_MAYBE),
    BF_FIELD(bf_trial, rewards, BF_ANY),
    BF_FIELD(bf_trial, agent_end, BF_TEXT),
    BF_FIELD(bf_trial, agent_exit_code, BF_MAYBE),
    BF_FIELD(bf_trial, attempts, BF_INTEGER),
    BF_FIELD(bf_trial, host, BF_TEXT),
    BF_FIELD(bf_trial, engine, BF_TEXT),
    BF_FIELD(bf_trial, limits, BF_TEXT),
    BF_FIELD(bf_trial, image_id, BF_TEXT),
    BF_FIELD(bf_trial, image_built, BF_FLAG),
    BF_FIELD(bf_trial, started_at, BF_TIME),
    BF_FIELD(bf_trial, finished_at, BF_TIME),
    BF_FIELD(bf_trial, agent_seconds, BF_MAYBE),
    BF_FIELD(bf_trial, verifier_seconds, BF_MAYBE),
    BF_FIELD(bf_trial, cpu_seconds, BF_MAYBE),
    BF_FIELD(bf_trial, peak_memory_bytes, BF_MAYBE),
    BF_FIELD(bf_trial, oom_kills, BF_MAYBE),
    BF_FIELD(bf_trial, cpu_wait_seconds, BF_MAYBE),
    BF_FIELD(bf_trial, held_seconds, BF_MAYBE),
    BF_FIELD(bf_trial, frozen_seconds, BF_MAYBE),
    BF_FIELD_OF(bf_trial, tokens, BF_RECORD, &tokens_shape),
    BF_FIELD(bf_trial, cost_usd, BF_MAYBE),
    BF_FIELD(bf_trial, requests, BF_MAYBE),
    BF_FIELD(bf_trial, unmetered_requests, BF_MAYBE),
    BF_FIELD(bf_trial, tool_calls, BF_MAYBE),
    BF_FIELD(bf_trial, effort, BF_TEXT),
    BF_FIELD(bf_trial, discarded_attempts, BF_INTEGER),
    BF_FIELD(bf_trial, discarded_cost_usd, BF_MAYBE),
    BF_FIELD(bf_trial, judge_requests, BF_MAYBE),
    BF_FIELD(bf_trial, judge_input_tokens, BF_MAYBE),
    BF_FIELD(bf_trial, judge_output_tokens, BF_MAYBE),
    BF_FIELD(bf_trial, judge_cost_usd, BF_MAYBE),
    BF_FIELD(bf_trial, patch_bytes, BF_MAYBE),
    BF_FIELD(bf_trial, touched, BF_FLAG),
    BF_FIELD(bf_trial, files_incomplete, BF_FLAG),
    BF_FIELD(bf_trial, earlier_grades, BF_ANY),
    BF_FIELD(bf_trial, refused_packages, BF_TEXTS),
    BF_FIELD(bf_trial, jobs, BF_TEXTS),
    BF_FIELD(bf_trial, files, BF_ANY),
    BF_FIELD_LIST(bf_trial, steps, step_count, &bf_trial_step_shape),
    BF_FIELD(bf_trial, turns, BF_MAYBE),
    BF_FIELD(bf_trial, peak_context_tokens, BF_MAYBE),
    BF_FIELD(bf_trial, failed_tests, BF_TEXTS),
    BF_FIELD(bf_trial, failed_test_count, BF_MAYBE),
    BF_FIELD_LIST(bf_trial, flags, flag_count, &bf_flag_shape),
    BF_FIELD(bf_trial, diagnosis_problem, BF_TEXT),
};
const struct bf_shape bf_trial_shape = BF_FULL_SHAPE(bf_trial, trial_fields);

void bf_trial_free(struct bf_trial *trial)
{
    bf_replace(&trial->name, NULL);
    bf_record_free(&bf_trial_shape, trial);
}

bool bf_trial_finished(const struct bf_trial *trial)
{
    return trial->outcome == BF_PASS || trial->outcome == BF_FAIL || trial->outcome == BF_ERRORED;
}

int bf_trial_find_step(const struct bf_trial *trial, const char *name, struct bf_err *err)
{
    BF_STRINGS names = {0};
    for (size_t i = 0; i < trial->step_count; i++) {
        if (bf_same(trial->steps[i].name, name))
            return (int)i;
        bf_strings_add(&names, trial->steps[i].name != NULL ? trial->steps[i].name : "");
    }
    if (trial->step_count == 0)
        return bf_fail(err, BF_EINPUT, "the task %s has no steps; leave out --step", trial->task);
    int64_t number;
    if (bf_parse_integer(name, 1, (int64_t)trial->step_count, &number, err) == 0)
        return (int)number - 1;
    BF_FREE char *list = bf_strings_join(&names, ", ");
    return bf_fail(err, BF_EINPUT, "the task %s has no step \"%.100s\"; its steps are %s",
                   trial->task, name, list);
}

void bf_trial_blobs(const struct bf_trial *trial, struct bf_strings *blobs)
{
    const cJSON *file;
    cJSON_ArrayForEach(file, trial->files)
        if (bf_json_text(file, "blob") != NULL)
            bf_strings_add(blobs, bf_json_text(file, "blob"));
    for (size_t i = 0; i < trial->step_count; i++)
        bf_trial_blobs(&trial->steps[i], blobs);
}

bool bf_trial_lost_file(const struct bf_trial *trial, const char *name)
{
    return trial->files_incomplete && bf_json_get(trial->files, name) == NULL;
}

bool bf_trial_is_of_stopped_arm(const struct bf_trial *trial)
{
    static const char *const reasons[] = {"provider_refused", "errors", "beaten", "dropped"};
    for (size_t i = 0; i < BF_COUNT(reasons) && trial->outcome == BF_CANCELLED; i++)
        if (bf_same(trial->reason, reasons[i]))
            return true;
    return false;
}

enum bf_race_result bf_trial_race_result(const struct bf_trial *trial)
{
    static const enum bf_race_result results[BF_CANCELLED + 1] = {
        [BF_PASS] = BF_RACE_PASS, [BF_FAIL] = BF_RACE_FAIL, [BF_ERRORED] = BF_RACE_ERROR};
    return results[trial->outcome];
}

int bf_trial_narrow(struct bf_trial *trial, const char *step, struct bf_err *err)
{
    int index = step != NULL ? bf_trial_find_step(trial, step, err) : 0;
    if (step == NULL || index < 0)
        return index;
    BF_JSON *json = bf_record_json(&bf_trial_shape, trial);
    BF_JSON *own = bf_record_json(&bf_trial_step_shape, &trial->steps[index]);
    static const char *const of_all_steps[] = {"steps", "turns",        "peak_context_tokens",
                                               "flags", "failed_tests", "failed_test_count"};
    for (size_t i = 0; i < BF_COUNT(of_all_steps); i++)
        cJSON_DeleteItemFromObjectCaseSensitive(json, of_all_steps[i]);
    bf_json_merge(json, own);
    bf_trial_free(trial);
    if (bf_record_read(&bf_trial_shape, json, trial, err) < 0)
        return -1;
    trial->name = bf_strdup(bf_json_text(own, "name"));
    return index;
}

bool bf_trial_error_is_final(const struct bf_trial *trial)
{
    for (size_t i = 0; i < trial->step_count; i++) {
        const struct bf_trial *step = &trial->steps[i];
        if (step->outcome != BF_ERRORED || !bf_same(step->reason, trial->reason))
            continue;
        /* A later step is set up on what the agent left. */
        bool is_unready = i > 0 && step->agent_end == NULL && bf_same(step->reason, "setup");
        return is_unready || bf_trial_error_is_final(step);
    }
    bool unrewarded = bf_same(trial->reason, "no_reward") || bf_same(trial->reason, "bad_reward");
    bool shares_box = trial->jobs.count == 1; /* a separate verifier can be run again alone */
    return bf_same(trial->reason, "too_large") || (unrewarded && shares_box);
}

double bf_trial_seconds(const struct bf_trial *trial)
{
    if (trial->started_at == 0 || trial->finished_at < trial->started_at)
        return trial->agent_seconds;
    return (trial->finished_at - trial->started_at) / 1000.0;
}

/* The wait is known only for the whole trial, so any step may have had all of it. */
bool bf_trial_was_starved(const struct bf_trial *trial)
{
    double wait = trial->cpu_wait_seconds;
    if (bf_same(trial->agent_end, "timeout") && wait > STARVED_SHARE * trial->agent_seconds)
        return true;
    if (bf_same(trial->reason, "verifier_timeout") &&
        wait > STARVED_SHARE * trial->verifier_seconds)
        return true;
    return wait > LONG_WAIT_SECONDS && wait > LONG_WAIT_SHARE * bf_trial_seconds(trial);
}
