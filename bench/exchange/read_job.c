/* A job folder of Harbor or Pier: a folder for each trial, with its result.json. */
#include "bench/exchange/harbor.h"
#include "bench/exchange/job_trajectory.h"
#include "bench/exchange/readers.h"

#include "base/blob_writer.h"
#include "base/files.h"
#include "base/log.h"
#include "base/text.h"
#include "base/units.h"
#include "bench/report/model.h"
#include "bench/run/files.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#define MAX_RESULT_BYTES (256 * BF_MIB)

/* What an exception means for a trial that has no reward. */
static const struct {
    const char *type;
    enum bf_outcome outcome;
    const char *reason;
} exceptions[] = {
    {BF_JOB_CANCELLED, BF_CANCELLED, "user"},
    {"VerifierTimeoutError", BF_FAIL, "verifier_timeout"},
    {"VerifierOutputParseError", BF_ERRORED, "bad_reward"},
    {"EnvironmentStartTimeoutError", BF_ERRORED, "engine"},
    {"AgentSetupTimeoutError", BF_ERRORED, "setup"},
    {"HealthcheckError", BF_ERRORED, "setup"},
};

struct job_import {
    struct bf_results *results;
    const struct bf_import_options *options;
    size_t unfinished;        /* trial folders with no result */
    size_t unread;            /* trajectories that are not ATIF */
    struct bf_err why_unread; /* of the last */
};

static int64_t time_of(const cJSON *object, const char *key)
{
    const char *text = bf_json_text(object, key);
    int64_t time = 0;
    struct bf_err ignored;
    return text != NULL && bf_parse_time(text, &time, &ignored) == 0 ? time : 0;
}

/* A trial of several steps has the sum of theirs. */
static double seconds_of(const cJSON *result, const char *phase)
{
    int64_t start = time_of(bf_json_get(result, phase), "started_at");
    int64_t finish = time_of(bf_json_get(result, phase), "finished_at");
    if (start > 0 && finish >= start)
        return (finish - start) / 1000.0;
    struct bf_sample steps = {0};
    const cJSON *step;
    cJSON_ArrayForEach(step, bf_json_get(result, "step_results"))
        bf_sample_add(&steps, seconds_of(step, phase));
    return bf_sample_sum(&steps);
}

/* A trial of several steps keeps its use in each step. */
static double use_of(const cJSON *result, const char *key)
{
    double total = bf_json_number(bf_json_get(result, "agent_result"), key, NAN);
    if (!isnan(total))
        return total;
    struct bf_sample steps = {0};
    const cJSON *step;
    cJSON_ArrayForEach(step, bf_json_get(result, "step_results"))
        bf_sample_add(&steps, bf_json_number(bf_json_get(step, "agent_result"), key, NAN));
    return bf_sample_sum(&steps);
}

static int read_reward(const cJSON *rewards, const char *key, double *reward, struct bf_err *err)
{
    *reward = NAN;
    if (!cJSON_IsObject(rewards) || rewards->child == NULL)
        return 0;
    const cJSON *value = bf_json_get(rewards, key != NULL ? key : "reward");
    if (value == NULL && key == NULL && rewards->child->next == NULL)
        value = rewards->child;
    if (value == NULL && rewards->child->next != NULL)
        return bf_fail(
            err, BF_EINPUT,
            "its rewards have no key \"%s\"; choose one, such as \"%s\", with --reward-key",
            key != NULL ? key : "reward", rewards->child->string);
    if (value != NULL)
        *reward = cJSON_IsNumber(value) ? value->valuedouble
                  : cJSON_IsBool(value) ? cJSON_IsTrue(value)
                                        : -1;
    return 0;
}

/* The trial's own, or else the first of its steps'. */
static const cJSON *exception_of(const cJSON *result)
{
    const cJSON *exception = bf_json_get(result, "exception_info");
    const cJSON *step;
    cJSON_ArrayForEach(step, bf_json_get(result, "step_results"))
        if (!cJSON_IsObject(exception))
            exception = bf_json_get(step, "exception_info");
    return exception;
}

/* A trial can have both an exception and a reward, and then a valid reward stands. */
static void read_exception(const cJSON *result, struct bf_trial *trial)
{
    const cJSON *exception = exception_of(result);
    const char *type = bf_json_text(exception, "exception_type");
    const char *message = bf_json_text(exception, "exception_message");
    if (bf_same(type, BF_JOB_AGENT_TIMEOUT))
        trial->agent_end = bf_strdup("timeout");
    else if (!isnan(trial->agent_seconds))
        trial->agent_end = bf_strdup("exited");
    if (type == NULL)
        return;
    trial->detail = bf_format("%.100s: %.1000s", type, message != NULL ? message : "");
    if (!bf_same(trial->reason, "no_reward"))
        return;
    if (bf_starts_with(type, BF_JOB_OUR_ERROR))
        bf_replace(&trial->reason, type + strlen(BF_JOB_OUR_ERROR));
    for (size_t i = 0; i < BF_COUNT(exceptions); i++) {
        if (bf_same(type, exceptions[i].type)) {
            trial->outcome = exceptions[i].outcome;
            bf_replace(&trial->reason, exceptions[i].reason);
        }
    }
}

/* Returns 1 if it is kept, 0 if there is no such regular file, or -1. */
static int keep_file(struct job_import *job, struct bf_trial *trial, const char *name,
                     const char *folder, const char *file, struct bf_err *err)
{
    BF_FREE char *path = bf_path_join(folder, file);
    struct stat found;
    if (job->options->blobs == NULL || lstat(path, &found) < 0 || !S_ISREG(found.st_mode))
        return 0;
    BF_BLOB_WRITER *writer = bf_blob_writer_new(job->options->blobs, NULL);
    struct bf_blob blob;
    if (bf_blob_add_path(writer, name, path, err) < 0 || bf_blob_finish(writer, &blob, err) < 0)
        return -1;
    cJSON *kept = bf_json_set(trial->files, name, cJSON_CreateObject());
    bf_json_set_text(kept, "blob", blob.name.hex);
    bf_json_set_text(kept, "file", name);
    bf_strings_add(&bf_results_manifest(job->results)->imported_files, blob.name.hex);
    if (bf_same(name, "patch"))
        trial->patch_bytes = blob.bytes;
    return 1;
}

/* A trial's result stands without it. */
static int keep_trajectory(struct job_import *job, struct bf_trial *trial, const char *folder,
                           struct bf_err *err)
{
    int found = job->options->blobs != NULL ? bf_job_trajectory_check(folder, &job->why_unread) : 0;
    job->unread += found < 0;
    return found > 0 ? keep_file(job, trial, "trajectory", folder, BF_JOB_TRAJECTORY, err) : 0;
}

static int keep_files(struct job_import *job, struct bf_trial *trial, const char *folder,
                      struct bf_err *err)
{
    trial->files = cJSON_CreateObject();
    int kept = keep_file(job, trial, "patch", folder, BF_JOB_PATCH, err);
    if (kept == 0)
        kept = keep_file(job, trial, "patch", folder, BF_JOB_PATCH_BY_PATH, err);
    if (kept >= 0)
        kept = keep_file(job, trial, "ctrf.json", folder, "verifier/ctrf.json", err);
    if (kept < 0 || keep_file(job, trial, "agent_log", folder, BF_JOB_AGENT_LOG, err) < 0 ||
        keep_trajectory(job, trial, folder, err) < 0)
        return -1;
    return keep_file(job, trial, "verifier_log", folder, BF_JOB_VERIFIER_LOG, err) < 0 ? -1 : 0;
}

static const cJSON *agent_options(const cJSON *result)
{
    return bf_json_get(bf_json_get(bf_json_get(result, "config"), "agent"), "kwargs");
}

/* Stands in for an arm's name until all arms are known: a hash of what makes it that arm. */
static char *arm_key(const cJSON *result)
{
    BF_FREE char *agent = bf_json_print(bf_json_get(result, "agent_info"));
    BF_FREE char *options = bf_json_print(agent_options(result));
    BF_FREE char *both = bf_format("%s %s", agent, options);
    return bf_strdup(bf_sha256(both, strlen(both)).hex);
}

static void describe_arm(struct bf_arm *arm, const cJSON *result)
{
    const cJSON *agent = bf_json_get(result, "agent_info");
    const char *model = bf_json_text(bf_json_get(agent, "model_info"), "name");
    const char *provider = bf_json_text(bf_json_get(agent, "model_info"), "provider");
    if (arm->hash != NULL)
        return;
    arm->hash = bf_strdup(arm->name);
    arm->harness = bf_strdup(bf_json_text(agent, "name"));
    arm->version = bf_strdup(bf_json_text(agent, "version"));
    arm->effort = bf_strdup(bf_json_text(agent_options(result), "reasoning_effort"));
    arm->model =
        model != NULL && provider != NULL ? bf_format("%s/%s", provider, model) : bf_strdup(model);
}

static const cJSON *rewards_of(const cJSON *result)
{
    return bf_json_get(bf_json_get(result, "verifier_result"), "rewards");
}

/* What a trial and a step both have. */
static int read_part(struct job_import *job, const char *folder, const cJSON *result,
                     const cJSON *rewards, double reward, struct bf_trial *part, struct bf_err *err)
{
    part->rewards = cJSON_IsObject(rewards) ? cJSON_Duplicate(rewards, true) : NULL;
    part->agent_seconds = seconds_of(result, "agent_execution");
    part->verifier_seconds = seconds_of(result, "verifier");
    part->tokens =
        (struct bf_tokens){use_of(result, "n_input_tokens"), use_of(result, "n_cache_tokens"), NAN,
                           use_of(result, "n_output_tokens")};
    part->cost_usd = use_of(result, "cost_usd");
    bf_results_grade(part, reward);
    read_exception(result, part);
    return keep_files(job, part, folder, err);
}

static int read_step(struct job_import *job, const char *trial_folder, const cJSON *result,
                     size_t number, struct bf_trial *step, struct bf_err *err)
{
    bf_record_init(&bf_trial_step_shape, step);
    const char *name = bf_json_text(result, "step_name");
    step->name = name != NULL ? bf_strdup(name) : bf_format("%zu", number);
    BF_FREE char *folder = bf_trial_step_folder(trial_folder, step, err);
    if (folder == NULL)
        return -1;
    double reward = NAN;
    struct bf_err lacks_key; /* the trial's own reward needs it, but a step's does not */
    (void)read_reward(rewards_of(result), job->options->reward_key, &reward, &lacks_key);
    return read_part(job, folder, result, rewards_of(result), reward, step, err);
}

/* A step with no verdict stopped its trial, whose mean is then only of the steps before. */
static int read_steps(struct job_import *job, const char *folder, const cJSON *result,
                      struct bf_trial *trial, struct bf_err *err)
{
    const cJSON *step;
    cJSON_ArrayForEach(step, bf_json_get(result, "step_results")) {
        if (trial->step_count == BF_MAX_TASK_STEPS)
            return bf_fail(err, BF_ELIMIT, "past the limit of %d steps", BF_MAX_TASK_STEPS);
        struct bf_trial *own = BF_APPEND(trial->steps, trial->step_count);
        if (read_step(job, folder, step, trial->step_count, own, err) < 0)
            return -1;
        if (step->next == NULL && cJSON_GetArraySize(own->rewards) == 0 && !isnan(trial->reward)) {
            trial->outcome = own->outcome;
            bf_replace(&trial->reason, own->reason);
            bf_replace(&trial->detail, own->detail);
        }
    }
    return 0;
}

static int read_result(struct job_import *job, const char *folder, const cJSON *result,
                       struct bf_err *err)
{
    const cJSON *rewards = rewards_of(result);
    /* Harbor voids a reward, pass or fail, when the model's provider spoiled the trial, or when a
     * step's verifier gave none. */
    bool is_void =
        cJSON_IsFalse(bf_json_get(result, "reward_valid")) && cJSON_GetArraySize(rewards) > 0;
    rewards = is_void ? NULL : rewards;
    double reward = NAN;
    if (bf_json_text(bf_json_get(result, "agent_info"), "name") == NULL)
        return bf_fail(err, BF_EINPUT, "it has no agent_info.name, so it is not a trial's result");
    if (read_reward(rewards, job->options->reward_key, &reward, err) < 0)
        return -1;
    BF_TRIAL trial = bf_results_blank_trial();
    trial.task = bf_strdup(bf_json_text(result, "task_name"));
    trial.arm = arm_key(result);
    trial.started_at = time_of(result, "started_at");
    trial.finished_at = time_of(result, "finished_at");
    if (read_part(job, folder, result, rewards, reward, &trial, err) < 0 ||
        read_steps(job, folder, result, &trial, err) < 0)
        return -1;
    bool step_lacks_reward =
        trial.step_count > 0 && cJSON_GetArraySize(trial.steps[trial.step_count - 1].rewards) == 0;
    if (is_void && !step_lacks_reward && bf_same(trial.reason, "no_reward"))
        bf_replace(&trial.reason, "provider");
    if (bf_results_add(job->results, &trial, err) < 0)
        return -1;

    describe_arm(bf_results_last_arm(job->results), result);
    struct bf_task *task = bf_results_last_task(job->results);
    const char *checksum = bf_json_text(result, "task_checksum");
    if (task->hash == NULL && checksum != NULL && checksum[0] != '\0')
        task->hash = bf_format(BF_FOREIGN_HASH "%s", checksum);
    return 0;
}

static int read_trial_folder(struct job_import *job, const char *folder, struct bf_err *err)
{
    BF_FREE char *path = bf_path_join(folder, BF_JOB_RESULT);
    BF_FREE char *config = bf_path_join(folder, "config.json");
    if (!bf_is_file(path)) {
        job->unfinished += bf_is_file(config);
        return 0;
    }
    BF_BUFFER text = {0};
    if (bf_file_read(path, MAX_RESULT_BYTES, &text, err) < 0)
        return -1;
    BF_JSON *result = bf_json_parse(text.data, text.length, err);
    if (bf_json_get(result, "n_total_trials") != NULL)
        return bf_fail(err, BF_EINPUT, "that folder holds whole jobs; name one, such as %s",
                       folder);
    if (result == NULL || read_result(job, folder, result, err) < 0)
        return bf_wrap(err, "%s", path);
    return 0;
}

/* An arm has its agent's name, with the model and a number only where they tell two apart. */
static void name_arms(struct bf_manifest *manifest)
{
    for (size_t i = 0; i < manifest->arm_count; i++) {
        struct bf_arm *arm = &manifest->arms[i];
        bool other_model = false;
        size_t number = 1;
        for (size_t k = 0; k < manifest->arm_count; k++) {
            const struct bf_arm *other = &manifest->arms[k];
            bool same_agent = bf_same(other->harness, arm->harness);
            other_model |= same_agent && !bf_same(other->model, arm->model);
            number += k < i && same_agent && bf_same(other->model, arm->model);
        }
        BF_BUFFER name = {0};
        bf_buffer_add_text(&name, arm->harness);
        if (other_model && arm->model != NULL)
            bf_buffer_printf(&name, ":%s", arm->model);
        if (number > 1)
            bf_buffer_printf(&name, "#%zu", number);
        bf_replace(&arm->name, name.data);
    }
}

int bf_results_read_job(struct bf_results *results, const char *folder,
                        const struct bf_import_options *options, struct bf_err *err)
{
    struct job_import job = {.results = results, .options = options};
    BF_STRINGS names = {0};
    if (bf_list_folder(folder, &names, err) < 0)
        return -1;
    for (size_t i = 0; i < names.count; i++) {
        BF_FREE char *trial = bf_path_join(folder, names.items[i]);
        if (read_trial_folder(&job, trial, err) < 0)
            return -1;
    }
    if (bf_results_count(results) == 0)
        return bf_fail(
            err, BF_EINPUT,
            "%s is not a job folder of Harbor or Pier: no folder in it has a " BF_JOB_RESULT,
            folder);
    if (job.unfinished > 0)
        bf_log(
            BF_WARNING,
            "left out %zu trial%s with no result yet; the results are biased towards fast trials",
            job.unfinished, bf_plural(job.unfinished));
    if (job.unread > 0)
        bf_log(BF_WARNING, "left out the trajectory of %zu trial%s; the last: %s", job.unread,
               bf_plural(job.unread), job.why_unread.msg);
    name_arms(bf_results_manifest(results));
    bf_results_manifest(results)->settings.reward_key = bf_strdup(options->reward_key);
    return 0;
}
