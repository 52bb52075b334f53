#include "cli/run/preflight.h"

#include "base/log.h"
#include "base/text.h"
#include "base/units.h"
#include "bench/experiment/preflight.h"
#include "bench/experiment/tries.h"
#include "bench/secrets/secrets.h"
#include "cli/client/blobs.h"
#include "cli/client/jobs.h"

#include <signal.h>

enum { PATIENCE_MS = 20 * 1000 };

static int prepare(struct bf_client *client, struct bf_manifest *manifest,
                   struct bf_submission *submission, struct bf_err *err)
{
    bf_jobs_begin(submission, "preflight");
    /* These hold the registries' credentials, and no model's key. */
    submission->secrets = bf_secrets_for_verifiers(manifest, err);
    if (submission->secrets == NULL || bf_manifest_check_size(manifest, err) < 0 ||
        bf_client_push_manifest(client, manifest, err) < 0)
        return -1;
    bf_preflight_plan(manifest, submission);
    return 0;
}

/* Whether all of the group's jobs have ended. */
static bool await_group(struct bf_client *client, const char *id, bool hurried)
{
    for (int64_t since = bf_monotonic_ms(); bf_monotonic_ms() - since < PATIENCE_MS;) {
        struct bf_err ignored;
        BF_JSON *group = bf_jobs_await(client, id, 2, &ignored);
        if (!bf_same(bf_json_text(group, "state"), "open"))
            return false;
        if (bf_json_integer(group, "unfinished", 0) == 0)
            return true;
        if (!hurried && bf_json_integer(group, "running", 0) > 0)
            since = bf_monotonic_ms();
    }
    return false;
}

static bool has_probe(const struct bf_manifest *manifest)
{
    for (size_t i = 0; i < manifest->arm_count; i++)
        if (bf_preflight_tries(&manifest->arms[i]))
            return true;
    return false;
}

static const int ending_signals[] = {SIGINT, SIGTERM, SIGHUP};
static struct bf_client *interruptible;
static volatile sig_atomic_t ending_signal;

static void on_ending_signal(int number)
{
    ending_signal = number;
    bf_client_interrupt(interruptible);
}

/* The first of these signals is put off until the probes are gone. A second is not. */
static void put_off_signals(struct bf_client *client, struct sigaction *before)
{
    interruptible = client;
    const struct sigaction once = {.sa_handler = on_ending_signal, .sa_flags = SA_RESETHAND};
    for (size_t i = 0; i < BF_COUNT(ending_signals); i++)
        if (sigaction(ending_signals[i], NULL, &before[i]) == 0 && before[i].sa_handler != SIG_IGN)
            (void)sigaction(ending_signals[i], &once, NULL);
}

static void obey_signals(const struct sigaction *before)
{
    for (size_t i = 0; i < BF_COUNT(ending_signals); i++)
        (void)sigaction(ending_signals[i], &before[i], NULL);
    if (ending_signal != 0)
        (void)raise(ending_signal);
}

static bool read_result(struct bf_client *client, const struct bf_job *job, struct bf_result *out)
{
    struct bf_err ignored;
    BF_JSON *ended = bf_client_get(client, &ignored, "/v1/jobs/%s", job->id);
    return bf_jobs_read_result(ended, out, &ignored) == 0;
}

/* Judges the jobs that have ended. */
typedef int submission_judge(struct bf_client *client, const struct bf_submission *submission,
                             struct bf_err *err);

static int judge_probes(struct bf_client *client, const struct bf_submission *submission,
                        struct bf_err *err)
{
    for (size_t i = 0; i < submission->job_count; i++) {
        const struct bf_job *job = &submission->jobs[i];
        BF_JOB_RESULT result = {0};
        if (read_result(client, job, &result) &&
            bf_preflight_judge(submission, job, &result, err) < 0) {
            bf_jobs_show_output(client, &result, bf_preflight_step(job, &result));
            return -1;
        }
    }
    return 0;
}

static int judge_tries(struct bf_client *client, const struct bf_submission *submission,
                       struct bf_err *err)
{
    bool refused = false;
    for (size_t i = 0; i < submission->job_count; i++) {
        BF_JOB_RESULT result = {0};
        refused |= read_result(client, &submission->jobs[i], &result) &&
                   bf_try_was_refused(submission, &submission->jobs[i], &result);
    }
    return refused ? bf_fail(err, BF_EINPUT,
                             "no trial was started; --no-try skips the preflight requests")
                   : 0;
}

static int run_jobs(struct bf_client *client, const struct bf_submission *submission, bool hurried,
                    submission_judge *judge, struct bf_err *err)
{
    struct sigaction before[BF_COUNT(ending_signals)];
    struct bf_err left_to_the_run;
    int status = 0;
    put_off_signals(client, before);
    if (bf_jobs_submit(client, submission, &left_to_the_run) == 0) {
        bool finished = await_group(client, submission->group, hurried);
        status = ending_signal == 0 ? judge(client, submission, err) : 0;
        if (!finished && ending_signal == 0 && status == 0)
            bf_log(BF_INFO, "The preflight check has not finished, so the run starts without it");
    }
    bf_jobs_remove(client, submission->group);
    obey_signals(before);
    return status;
}

static bool has_host(struct bf_client *client)
{
    struct bf_err ignored;
    BF_JSON *reply = bf_client_get(client, &ignored, "/v1/hosts");
    const cJSON *host;
    cJSON_ArrayForEach(host, bf_json_get(reply, "hosts"))
        if (bf_same(bf_json_text(host, "state"), "up"))
            return true;
    return false;
}

int bf_try_models(struct bf_client *client, const struct bf_manifest *manifest, struct bf_err *err)
{
    struct bf_submission submission = {0};
    bf_jobs_begin(&submission, "try");
    int status = bf_tries_plan(manifest, &submission, err);
    if (status == 0 && submission.job_count > 0 && !has_host(client)) {
        bf_log(BF_INFO, "No host is up, so the run starts without preflight requests");
    } else if (status == 0 && submission.job_count > 0) {
        bf_log(BF_INFO, "Checking the model%s with %zu preflight request%s",
               bf_plural(submission.job_count), submission.job_count,
               bf_plural(submission.job_count));
        status = run_jobs(client, &submission, true, judge_tries, err);
    }
    bf_record_free(&bf_submission_shape, &submission);
    return status;
}

int bf_preflight(struct bf_client *client, struct bf_manifest *manifest, bool hurried,
                 struct bf_err *err)
{
    bool tries_images = bf_preflight_tries_images(manifest);
    if (!has_probe(manifest) && !bf_manifest_has_project(manifest) && !tries_images)
        return 0;
    if (tries_images)
        bf_log(BF_INFO, "Pulling or building the verifiers' images");
    if (has_probe(manifest))
        bf_log(BF_INFO, "Checking the kits on the first images, which may need a pull or a build");
    if (bf_manifest_has_project(manifest))
        bf_log(BF_INFO, "Running --verify on the unchanged project");
    struct bf_submission submission = {0};
    struct bf_err left_to_the_run;
    int status = 0;
    if (prepare(client, manifest, &submission, &left_to_the_run) == 0)
        status = run_jobs(client, &submission, hurried, judge_probes, err);
    bf_record_free(&bf_submission_shape, &submission);
    return status;
}
