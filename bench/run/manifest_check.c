/* A manifest may come from any client, so the scheduler checks what the planner relies on. */
#include "base/blob.h"
#include "bench/run/manifest.h"
#include "proto/job.h"

#include <string.h>

enum { MAX_RETRIES = 100, MAX_UID = 32 };

static int check_unique(struct bf_strings *names, const char *what, struct bf_err *err)
{
    bf_strings_sort(names);
    for (size_t i = 1; i < names->count; i++)
        if (strcmp(names->items[i - 1], names->items[i]) == 0)
            return bf_fail(err, BF_EINPUT, "two %ss are named \"%s\"", what, names->items[i]);
    return 0;
}

static int check_compose(const struct bf_compose *compose, const char *task, struct bf_err *err)
{
    bool sound = compose->sidecar_count <= BF_MAX_SERVICES;
    for (size_t i = 0; i < compose->sidecar_count; i++)
        sound &= compose->sidecars[i].name != NULL;
    for (size_t i = 0; i < compose->bind_count; i++)
        sound &= compose->binds[i].path != NULL;
    for (size_t i = 0; i <= compose->sidecar_count; i++)
        for (size_t k = 0; k < bf_compose_service(compose, i)->volume_count; k++)
            sound &= bf_compose_service(compose, i)->volumes[k].path != NULL;
    return sound ? 0
                 : bf_fail(err, BF_EINPUT,
                           "the task %s may have up to %d sidecars, each with a name, and each "
                           "mount needs a path",
                           task, BF_MAX_SERVICES);
}

static int check_task(const struct bf_task *task, bool for_oracle, struct bf_err *err)
{
    if (task->name == NULL)
        return bf_fail(err, BF_EINPUT, "a task has no name");
    if (task->step_count > BF_MAX_TASK_STEPS)
        return bf_fail(err, BF_ELIMIT, "the task %s has more than %d steps", task->name,
                       BF_MAX_TASK_STEPS);
    for (size_t i = 0; i < task->step_count; i++)
        if (check_task(&task->steps[i], for_oracle, err) < 0)
            return bf_wrap(err, "step %zu of the task %s", i + 1, task->name);
    if (for_oracle && task->solution == NULL && task->step_count == 0)
        return bf_fail(err, BF_EINPUT, "the task %s has no solution for the oracle", task->name);
    for (size_t i = 0; i < task->artifact_count; i++)
        if (task->artifacts[i].source == NULL)
            return bf_fail(err, BF_EINPUT, "an artifact of the task %s has no source", task->name);
    if (check_compose(&task->environment.compose, task->name, err) < 0)
        return -1;
    return check_compose(&task->verifier_environment.compose, task->name, err);
}

static int check_files(const struct bf_arm *arm, struct bf_err *err)
{
    for (size_t i = 0; i < arm->file_count; i++)
        if (arm->files_blob == NULL || arm->files[i].path == NULL ||
            !bf_is_entry_name(arm->files[i].path))
            return bf_fail(err, BF_EINPUT, "a file of the arm %s needs a blob and a relative path",
                           arm->name);
    return 0;
}

static int check_members(const struct bf_manifest *manifest, struct bf_err *err)
{
    BF_STRINGS arms = {0};
    BF_STRINGS tasks = {0};
    bool has_oracle = false;
    for (size_t i = 0; i < manifest->arm_count; i++) {
        if (manifest->arms[i].name == NULL)
            return bf_fail(err, BF_EINPUT, "an arm has no name");
        if (check_files(&manifest->arms[i], err) < 0)
            return -1;
        bf_strings_add(&arms, manifest->arms[i].name);
        has_oracle |= manifest->arms[i].oracle && manifest->imported == NULL;
    }
    for (size_t i = 0; i < manifest->task_count; i++) {
        if (check_task(&manifest->tasks[i], has_oracle, err) < 0)
            return -1;
        bf_strings_add(&tasks, manifest->tasks[i].name);
    }
    for (size_t i = 0; i < manifest->settings.judge_count; i++)
        if (manifest->settings.judges[i].name == NULL ||
            manifest->settings.judges[i].key_secret == NULL)
            return bf_fail(err, BF_EINPUT, "a judge needs a name and a key_secret");
    return check_unique(&arms, "arm", err) < 0 ? -1 : check_unique(&tasks, "task", err);
}

int bf_manifest_check_size(const struct bf_manifest *manifest, struct bf_err *err)
{
    const struct bf_settings *settings = &manifest->settings;
    if (manifest->task_count == 0 || manifest->arm_count == 0 || settings->repeats < 1)
        return bf_fail(err, BF_EINPUT, "a run needs a task, an arm, and at least one repeat");
    if (settings->retries < 0 || settings->retries > MAX_RETRIES || settings->sample < 0)
        return bf_fail(err, BF_EINPUT,
                       "retries must be from 0 to %d, and sample must not be negative",
                       MAX_RETRIES);
    if (settings->stop_when_decided && manifest->arm_count != 2)
        return bf_fail(err, BF_EINPUT, "--stop-when-decided needs exactly two arms");
    if (settings->race && manifest->arm_count < 2)
        return bf_fail(err, BF_EINPUT, "--race needs at least two arms");
    if (manifest->arm_count > BF_MAX_ARMS)
        return bf_fail(err, BF_ELIMIT, "%zu arms are past the limit of %d in one run",
                       manifest->arm_count, BF_MAX_ARMS);
    bool sampled = settings->sample > 0 && (size_t)settings->sample < manifest->task_count;
    double trials = (sampled ? (double)settings->sample : (double)manifest->task_count) *
                    (double)manifest->arm_count * (double)settings->repeats;
    if (trials > BF_MAX_RUN_TRIALS)
        return bf_fail(err, BF_ELIMIT,
                       "%.0f trials are more than the %d that one run holds; split it, "
                       "since `report` pools runs",
                       trials, BF_MAX_RUN_TRIALS);
    return 0;
}

int bf_manifest_check(const struct bf_manifest *manifest, struct bf_err *err)
{
    if (manifest->format != BF_MANIFEST_FORMAT)
        return bf_fail(err, BF_EINPUT,
                       "this boxfleet reads run format %d, not %d; use the same version "
                       "for the client and the scheduler",
                       BF_MANIFEST_FORMAT, (int)manifest->format);
    if (!bf_is_id(manifest->name))
        return bf_fail(err, BF_EINPUT,
                       "a run's name is a letter or digit, then up to 99 of those or \". _ -\"");
    if (!bf_is_id(manifest->uid) || strlen(manifest->uid) > MAX_UID)
        return bf_fail(err, BF_EINPUT, "a run's uid is up to %d letters and digits", MAX_UID);
    if (manifest->imported != NULL && !bf_is_digest(manifest->imported))
        return bf_fail(err, BF_EINPUT, "imported must name a blob");
    if (manifest->imported == NULL && bf_manifest_check_size(manifest, err) < 0)
        return -1;
    return check_members(manifest, err);
}
