/* Runs an earlier run again from its manifest. */
#include "bench/experiment/parts.h"

#include "base/blob.h"
#include "base/files.h"
#include "base/log.h"
#include "base/text.h"
#include "bench/experiment/manifest_file.h"
#include "bench/run/judges.h"

#include <math.h>
#include <stdlib.h>

static void refuse_changes(const struct bf_config *config)
{
    BF_STRINGS fixed = {0};
    bf_strings_split(&fixed,
                     "task exclude-task model effort base-url price prices project prompt verify "
                     "setup protect include exclude judge-url judge-price",
                     " ");
    for (size_t i = 0; i < config->value_count; i++) {
        const char *name = config->values[i].option->name;
        if (bf_is_override(name) || bf_strings_has(&fixed, name))
            bf_config_fault(
                config, &config->values[i],
                "a manifest's tasks and arms cannot be changed; start a new run instead");
    }
}

static void refuse_cap_without_price(const struct bf_config *config,
                                     const struct bf_manifest *manifest)
{
    if (manifest->settings.max_cost_usd == 0 && manifest->settings.max_trial_cost_usd == 0)
        return;
    for (size_t i = 0; i < manifest->settings.judge_count; i++) {
        const struct bf_provider *judge = &manifest->settings.judges[i];
        if (manifest->settings.max_cost_usd > 0 && isnan(judge->price.input) &&
            judge->key_secret != NULL && bf_task_that_calls(manifest, judge) != NULL)
            bf_problems_fault(
                config->problems, config->manifest_file, 0,
                "--max-cost needs the judge's price; start a new run with --judge-price");
    }
    for (size_t i = 0; i < manifest->arm_count; i++) {
        if (manifest->arms[i].api != NULL && isnan(manifest->arms[i].price.input))
            bf_problems_fault(
                config->problems, config->manifest_file, 0,
                "a cost cap needs the price of the arm %s; start a new run with --price",
                manifest->arms[i].name);
    }
}

static void add_harness(const char *spec, struct bf_experiment *experiment,
                        struct bf_problems *problems)
{
    struct bf_harness harness;
    if (bf_harness_load(spec, NULL, &harness, problems) == 0)
        *BF_APPEND(experiment->harnesses, experiment->harness_count) = harness;
}

/* Whether an arm was made from this very file. */
static bool has_arm_of(const struct bf_manifest *manifest, const struct bf_harness *harness)
{
    for (size_t i = 0; i < manifest->arm_count; i++) {
        const struct bf_arm *arm = &manifest->arms[i];
        BF_FREE char *hash = bf_harness_hash(harness, arm->kit);
        if (bf_same(hash, arm->hash) &&
            (harness->version == NULL || bf_same(harness->version, arm->version)))
            return true;
    }
    return false;
}

/* Beside a manifest, --harness only says where an arm's kit is. */
static void read_harnesses(const struct bf_config *config, struct bf_experiment *experiment)
{
    for (size_t i = 0; i < config->value_count; i++) {
        const struct bf_config_value *value = &config->values[i];
        size_t place = experiment->harness_count;
        if (bf_same(value->option->name, "harness"))
            add_harness(value->text, experiment, config->problems);
        if (experiment->harness_count > place &&
            !has_arm_of(&experiment->manifest, &experiment->harnesses[place]))
            bf_config_fault(config, value,
                            "%s is not a harness that %s ran, and a manifest's arms cannot be "
                            "changed; name the tasks' folder to start a new run",
                            value->text, config->manifest_file);
    }
}

/* Task folders that are named beside the manifest take the place of those that it remembers. */
static void move_tasks(const struct bf_config *config, struct bf_manifest *manifest)
{
    BF_TASK_LIST named = {0};
    bf_experiment_list_tasks(config, &named);
    bool moved = false;
    for (size_t i = 0; i < named.count; i++) {
        BF_FREE char *path = realpath(named.items[i].path, NULL);
        for (size_t j = 0; j < manifest->task_count; j++) {
            if (!bf_same(manifest->tasks[j].name, named.items[i].name))
                continue;
            bf_replace(&manifest->tasks[j].path, path);
            moved = true;
        }
    }
    if (named.count > 0 && !moved)
        bf_problems_fault(config->problems, config->manifest_file, 0,
                          "has none of the tasks in %s, and a manifest's tasks cannot be changed; "
                          "start a new run instead",
                          named.items[0].origin.url != NULL ? named.items[0].origin.url
                                                            : config->task_paths.items[0]);
}

void bf_replay_read(const struct bf_config *config, struct bf_experiment *experiment)
{
    struct bf_manifest *manifest = &experiment->manifest;
    struct bf_err err;
    experiment->repeats_manifest = true;
    if (bf_manifest_file_read(config->manifest_file, manifest, &err) < 0) {
        bf_problems_fault(config->problems, config->manifest_file, 0, "%s", err.msg);
        bf_manifest_free(manifest);
        return;
    }
    refuse_changes(config);
    struct bf_overrides unused = {0};
    bf_experiment_read_settings(config, manifest, &unused);
    refuse_cap_without_price(config, manifest);
    move_tasks(config, manifest);
    read_harnesses(config, experiment);
}

static bool has_all(const char *blobs, const struct bf_manifest *part)
{
    BF_STRINGS names = {0};
    bf_manifest_blobs(part, &names);
    for (size_t i = 0; i < names.count; i++) {
        if (!bf_is_digest(names.items[i]) || !bf_blob_touch(blobs, names.items[i]))
            return false;
    }
    return true;
}

static void restore_task(struct bf_task *task, const struct bf_overrides *overrides,
                         struct bf_task_list *rows, const char *home, const char *blobs)
{
    const struct bf_manifest alone = {.tasks = task, .task_count = 1};
    if (has_all(blobs, &alone) || task->path == NULL || task->verify != NULL)
        return;
    BF_DRAFT draft = {0};
    struct bf_err err;
    bf_dataset_reload(task, overrides, rows, &draft);
    if (draft.problems.faults > 0 || bf_dataset_pack(&draft, home, blobs, &err) < 0 ||
        !has_all(blobs, &alone))
        bf_log(BF_WARNING,
               "%s is gone or has changed, so the task can run only on a scheduler that still "
               "stores it; name the folder of the original tasks after the manifest",
               task->path);
}

static int restore_kit(struct bf_arm *arm, const char *blobs, struct bf_err *err)
{
    if (bf_is_digest(arm->files_blob) && !bf_blob_touch(blobs, arm->files_blob))
        bf_log(BF_WARNING,
               "the files of the arm %s are not here, so the arm can run only on a scheduler that "
               "still stores them; an archive that is exported --with-inputs has them",
               arm->name);
    const struct bf_manifest alone = {.arms = &(struct bf_arm){.kit = arm->kit}, .arm_count = 1};
    if (has_all(blobs, &alone))
        return 0;
    BF_STRINGS builtins = {0};
    bf_harness_builtins(&builtins);
    BF_FREE char *spec = arm->version != NULL && bf_strings_has(&builtins, arm->harness)
                             ? bf_format("%s@%s", arm->harness, arm->version)
                             : NULL;
    BF_HARNESS builtin = {0};
    BF_PROBLEMS ignored = {0};
    if (spec != NULL && bf_harness_load(spec, NULL, &builtin, &ignored) == 0) {
        struct bf_arm scratch = {0};
        int status = bf_harness_pack(&builtin, blobs, &scratch, err);
        bf_record_free(&bf_arm_shape, &scratch);
        if (status < 0)
            return -1;
    }
    if (!has_all(blobs, &alone))
        bf_log(BF_WARNING,
               "the kit of %s is not here, so the arm can run only on a scheduler that still "
               "stores the kit; name the original harness file with --harness",
               arm->harness);
    return 0;
}

/* Packs the kits of the harnesses that the user named, which must still be the run's own. */
static int pack_named_kits(const struct bf_experiment *experiment, const char *blobs,
                           struct bf_err *err)
{
    for (size_t i = 0; i < experiment->harness_count; i++) {
        const struct bf_harness *harness = &experiment->harnesses[i];
        struct bf_arm packed = {0};
        int status = bf_harness_pack(harness, blobs, &packed, err);
        bool is_original = false;
        for (size_t k = 0; k < experiment->manifest.arm_count; k++)
            is_original |= bf_same(packed.hash, experiment->manifest.arms[k].hash);
        bf_record_free(&bf_arm_shape, &packed);
        if (status < 0)
            return -1;
        if (!is_original && harness->kit != NULL)
            return bf_fail(err, BF_EINPUT,
                           "the kit of %s has changed since that run; name the tasks' folder to "
                           "start a new run with it",
                           harness->file);
    }
    return 0;
}

int bf_replay_restore(struct bf_experiment *experiment, const char *home, const char *blobs,
                      struct bf_err *err)
{
    struct bf_manifest *manifest = &experiment->manifest;
    struct bf_overrides overrides;
    if (bf_overrides_of(manifest, &overrides, err) < 0 ||
        pack_named_kits(experiment, blobs, err) < 0)
        return -1;
    BF_TASK_LIST rows = {0};
    for (size_t i = 0; i < manifest->task_count; i++)
        restore_task(&manifest->tasks[i], &overrides, &rows, home, blobs);
    for (size_t i = 0; i < manifest->arm_count; i++) {
        if (restore_kit(&manifest->arms[i], blobs, err) < 0)
            return -1;
    }
    return 0;
}
