#include "bench/experiment/experiment.h"

#include "base/files.h"
#include "base/log.h"
#include "base/text.h"
#include "bench/experiment/parts.h"
#include "bench/experiment/variants.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum { DEFAULT_RETRIES = 2 };

static void warn_of_tasks_in_kit(const struct bf_harness *harness, struct bf_experiment *experiment)
{
    BF_FREE char *kit = harness->kit != NULL ? realpath(harness->kit, NULL) : NULL;
    for (size_t i = 0; kit != NULL && i < experiment->draft_count; i++) {
        const char *task = experiment->drafts[i].task.path;
        if (task != NULL && bf_path_is_inside(task, kit)) {
            bf_problems_warn(&experiment->problems, harness->file, 0,
                             "the kit holds %s, so the agent can read its tests and solution; give "
                             "the kit a folder of its own",
                             task);
            return;
        }
    }
}

static void refuse_unsuited_tasks(struct bf_experiment *experiment)
{
    for (size_t i = 0; i < experiment->draft_count; i++) {
        struct bf_draft *draft = &experiment->drafts[i];
        for (size_t k = 0; k < experiment->harness_count && draft->problems.faults == 0; k++)
            bf_harness_check_task(&experiment->harnesses[k], &draft->task, &draft->problems);
    }
}

static void read_new_run(const struct bf_config *config, enum bf_purpose purpose,
                         struct bf_experiment *out)
{
    struct bf_manifest *manifest = &out->manifest;
    manifest->settings = (struct bf_settings){.repeats = 1, .retries = DEFAULT_RETRIES};
    struct bf_overrides overrides = {0};
    bf_experiment_read_settings(config, manifest, &overrides);
    bf_experiment_read_arms(config, purpose, out);
    for (size_t i = 0; i < manifest->arm_count; i++) {
        overrides.needs_solution |= manifest->arms[i].oracle;
        overrides.has_harness |= manifest->arms[i].command.count > 0;
    }
    bf_experiment_read_tasks(config, &overrides, out);
    for (size_t i = 0; i < out->harness_count; i++)
        warn_of_tasks_in_kit(&out->harnesses[i], out);
    refuse_unsuited_tasks(out);
    bf_experiment_read_judges(config, out);
}

void bf_experiment_read(const struct bf_arguments *arguments, enum bf_purpose purpose,
                        struct bf_experiment *out)
{
    *out = (struct bf_experiment){0};
    BF_CONFIG config = {0};
    if (bf_config_read(arguments, &out->problems, &config) < 0)
        return;
    out->detach = bf_config_find(&config, "detach") != NULL;
    out->dry_run = bf_config_find(&config, "dry-run") != NULL;
    out->no_try = bf_config_find(&config, "no-try") != NULL;
    out->skip_broken = bf_config_find(&config, "skip-broken") != NULL;
    if (config.manifest_file == NULL)
        read_new_run(&config, purpose, out);
    else if (purpose == BF_TO_RUN)
        bf_replay_read(&config, out);
    else
        bf_problems_fault(&out->problems, config.manifest_file, 0,
                          "is a manifest, with no task folders to check; name those");
}

static size_t count_broken(const struct bf_experiment *experiment)
{
    size_t broken = 0;
    for (size_t i = 0; i < experiment->draft_count; i++)
        broken += experiment->drafts[i].problems.faults > 0;
    return broken;
}

bool bf_experiment_is_faulty(const struct bf_experiment *experiment)
{
    size_t broken = count_broken(experiment);
    return experiment->problems.faults > 0 ||
           (broken > 0 && (!experiment->skip_broken || broken == experiment->draft_count));
}

int bf_experiment_check(const struct bf_experiment *experiment, struct bf_err *err)
{
    BF_PROBLEMS all = {0};
    for (size_t i = 0; i < experiment->draft_count; i++)
        bf_problems_extend(&all, &experiment->drafts[i].problems);
    bf_problems_extend(&all, &experiment->problems);
    if (bf_problems_show(&all, err) == 0)
        return 0;
    size_t broken = count_broken(experiment);
    if (!bf_experiment_is_faulty(experiment)) {
        bf_log(BF_WARNING, "leaving out %zu invalid task%s of %zu", broken, bf_plural(broken),
               experiment->draft_count);
        return 0;
    }
    if (experiment->problems.faults == 0 && broken < experiment->draft_count)
        return bf_fail(
            err, BF_EINPUT,
            "%zu invalid task%s of %zu, so nothing was started; --skip-broken runs the rest",
            broken, bf_plural(broken), experiment->draft_count);
    return -1;
}

static int take_task(struct bf_experiment *experiment, struct bf_draft *draft, const char *home,
                     const char *blobs, struct bf_err *err)
{
    if (blobs != NULL && bf_dataset_pack(draft, home, blobs, err) < 0) {
        if (!experiment->skip_broken || err->code == ENOSPC)
            return -1;
        bf_problems_fault(&draft->problems, NULL, 0, "%s", err->msg);
        bf_log(BF_WARNING, "leaving out %s: %s", draft->task.name, err->msg);
        return 0;
    }
    struct bf_manifest *manifest = &experiment->manifest;
    bf_record_copy(&bf_task_shape, &draft->task, BF_APPEND(manifest->tasks, manifest->task_count));
    return 0;
}

int bf_experiment_pack_arms(struct bf_experiment *experiment, const char *blobs, struct bf_err *err)
{
    for (size_t i = 0; i < experiment->manifest.arm_count; i++) {
        struct bf_arm *arm = &experiment->manifest.arms[i];
        if (bf_harness_pack(&experiment->harnesses[i], blobs, arm, err) < 0 ||
            bf_variant_pack(&experiment->arm_files[i], blobs, arm, err) < 0)
            return -1;
    }
    return 0;
}

static int take_drafts(struct bf_experiment *experiment, const char *home, const char *blobs,
                       struct bf_err *err)
{
    struct bf_manifest *manifest = &experiment->manifest;
    for (size_t i = 0; i < experiment->draft_count; i++) {
        struct bf_draft *draft = &experiment->drafts[i];
        if (draft->problems.faults == 0 && take_task(experiment, draft, home, blobs, err) < 0)
            return -1;
    }
    if (manifest->task_count == 0)
        return bf_fail(err, BF_EINPUT, "no task is left to run");
    return blobs != NULL ? bf_experiment_pack_arms(experiment, blobs, err) : 0;
}

static int check_size(struct bf_manifest *manifest, struct bf_err *err)
{
    struct bf_settings *settings = &manifest->settings;
    if (settings->sample > (int64_t)manifest->task_count) {
        bf_log(BF_WARNING, "--sample is more than the %zu task%s, so all will run",
               manifest->task_count, bf_plural(manifest->task_count));
        settings->sample = 0;
    }
    return bf_manifest_check_size(manifest, err);
}

int bf_experiment_finish(struct bf_experiment *experiment, const char *home, const char *blobs,
                         struct bf_err *err)
{
    if (!experiment->repeats_manifest && take_drafts(experiment, home, blobs, err) < 0)
        return -1;
    if (experiment->repeats_manifest && blobs != NULL &&
        bf_replay_restore(experiment, home, blobs, err) < 0)
        return -1;
    struct bf_manifest *manifest = &experiment->manifest;
    for (size_t i = 0; experiment->repeats_manifest && i < manifest->task_count; i++)
        bf_withhold_env(&manifest->tasks[i], &manifest->settings);
    bf_tell_of_withheld_env(manifest);
    return check_size(manifest, err);
}

void bf_experiment_free(struct bf_experiment *experiment)
{
    bf_manifest_free(&experiment->manifest);
    for (size_t i = 0; i < experiment->draft_count; i++)
        bf_draft_free(&experiment->drafts[i]);
    free(experiment->drafts);
    for (size_t i = 0; i < experiment->harness_count; i++)
        bf_harness_free(&experiment->harnesses[i]);
    free(experiment->harnesses);
    for (size_t i = 0; i < experiment->arm_file_count; i++)
        bf_strings_free(&experiment->arm_files[i]);
    free(experiment->arm_files);
    bf_problems_free(&experiment->problems);
    *experiment = (struct bf_experiment){0};
}

static int by_name(const void *name, const void *draft)
{
    return strcmp(name, ((const struct bf_draft *)draft)->task.name);
}

struct bf_draft *bf_experiment_draft(const struct bf_experiment *experiment, const char *task)
{
    return bsearch(task, experiment->drafts, experiment->draft_count, sizeof *experiment->drafts,
                   by_name);
}
