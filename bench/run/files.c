#include "bench/run/files.h"

#include "base/beneath.h"
#include "base/blob_reader.h"
#include "base/files.h"
#include "base/text.h"
#include "proto/recording.h"

#include <fcntl.h>
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define ARTIFACTS "artifacts/"
#define VERIFIER_REQUESTS "verifier_requests"

/* A later row, or a later box, replaces an earlier one of the same name. */
static const struct kept_output {
    const char *output;
    const char *name;
    const char *file;     /* in the blob; NULL for all of it */
    const char *saved_as; /* NULL if it is not written out */
} kept_outputs[] = {
    {BF_STEP_AGENT_LOGS, "agent", NULL, "agent"},
    {BF_STEP_VERIFIER_LOGS, "verifier", NULL, "verifier"},
    {BF_STEP_ARTIFACTS, ARTIFACTS "logs/artifacts", NULL, NULL},
    {BF_STEP_CHANGES, "changes", NULL, NULL},
    {BF_STEP_CHANGES ".patch", "changes_patch", "patch", "changes.patch"},
    {BF_STEP_CHANGES ".patch", "patch", "patch", NULL},
    {BF_STEP_MODEL_PATCH, "patch", "model.patch", NULL},
    {BF_STEP_MAIN_HEALTH, "setup_log", "output", "setup.log"},
    {BF_STEP_HEALTH, "setup_log", "output", "setup.log"},
    {BF_STEP_KIT_PROBE, "setup_log", "output", NULL},
    {BF_STEP_SETUP, "setup_log", "output", NULL},
    {BF_STEP_SETUP_HEALTH, "setup_log", "output", NULL},
    {BF_STEP_ARM_FILES, "setup_log", "output", NULL},
    {BF_STEP_AGENT, "agent_log", "output", "agent.log"},
    {BF_STEP_VERIFIER, "verifier_log", "output", "verifier.log"},
    {BF_OUTPUT_REQUESTS, "requests", "requests.jsonl", "requests.jsonl"},
    {BF_OUTPUT_REQUESTS, VERIFIER_REQUESTS, "requests.jsonl", "verifier-requests.jsonl"},
    {BF_OUTPUT_RECORDING, "recording", BF_RECORDING_FILE, NULL},
};

static cJSON *note(struct bf_trial *trial, const char *name, const struct bf_output *output)
{
    cJSON *file = bf_json_set(trial->files, name, cJSON_CreateObject());
    bf_json_set_text(file, "blob", output->blob);
    return file;
}

/* A separate verifier's sidecars may have the names of the agent's. */
static void note_sidecar_logs(const struct bf_result *box, struct bf_trial *trial)
{
    bool of_verifier = bf_result_step(box, BF_STEP_VERIFIER_SERVICES) != NULL ||
                       bf_result_step(box, BF_STEP_VERIFIER_SERVICES BF_STEP_READY) != NULL;
    for (size_t i = 0; i < box->service_count; i++) {
        BF_FREE char *made = bf_format(BF_OUTPUT_SERVICE "%s", box->services[i].name);
        BF_FREE char *name = bf_format(BF_SIDECAR_LOGS "%s%s.log", of_verifier ? "verifier/" : "",
                                       box->services[i].name);
        const struct bf_output *output = bf_result_output(box, made);
        if (output != NULL)
            bf_json_set_text(note(trial, name, output), "file", "output");
    }
}

void bf_trial_files_note(const struct bf_tag *tag, const struct bf_result *box,
                         struct bf_trial *trial)
{
    const struct bf_step_result *changes = bf_result_step(box, BF_STEP_CHANGES);
    if (isnan(trial->patch_bytes) && changes != NULL && changes->end == BF_END_EXITED)
        trial->patch_bytes = 0;
    /* The log of a verifier that has its own box must not replace the agent's. */
    bool is_apart =
        bf_result_step(box, BF_STEP_AGENT) == NULL &&
        (box->traffic.judging.requests > 0 || bf_json_get(trial->files, "requests") != NULL);
    const char *other_log = is_apart ? "requests" : VERIFIER_REQUESTS;
    for (const struct kept_output *kept = kept_outputs;
         kept < kept_outputs + BF_COUNT(kept_outputs); kept++) {
        const struct bf_output *output = bf_result_output(box, kept->output);
        if (output == NULL || bf_same(kept->name, other_log))
            continue;
        cJSON *file = note(trial, kept->name, output);
        if (kept->file != NULL)
            bf_json_set_text(file, "file", kept->file);
        if (bf_same(kept->name, "patch"))
            trial->patch_bytes = (double)output->bytes;
    }
    note_sidecar_logs(box, trial);
    for (size_t i = 0; i < tag->artifact_count; i++) {
        BF_FREE char *step = bf_format(BF_STEP_ARTIFACT, i);
        BF_FREE char *name = bf_format(ARTIFACTS "%s", tag->artifacts[i].path);
        const struct bf_output *output = bf_result_output(box, step);
        if (output != NULL)
            bf_json_set_text(note(trial, name, output), "entry", tag->artifacts[i].entry);
    }
}

/* Where one of a trial's files is written, or NULL. */
static const char *saved_path(const char *name)
{
    if (bf_starts_with(name, ARTIFACTS) || bf_starts_with(name, BF_SIDECAR_LOGS))
        return name;
    for (size_t i = 0; i < BF_COUNT(kept_outputs); i++)
        if (bf_same(kept_outputs[i].name, name))
            return kept_outputs[i].saved_as;
    return NULL;
}

void bf_trial_files_blobs(const struct bf_trial *trial, struct bf_strings *names)
{
    const cJSON *file = NULL;
    cJSON_ArrayForEach(file, trial->files)
        if (file->string != NULL && saved_path(file->string) != NULL &&
            bf_json_text(file, "blob") != NULL)
            bf_strings_add(names, bf_json_text(file, "blob"));
    for (size_t i = 0; i < trial->step_count; i++)
        bf_trial_files_blobs(&trial->steps[i], names);
}

static int make_folder(BF_UNUSED void *context, int parent, const char *name)
{
    return mkdirat(parent, name, 0777);
}

static int move_into_place(const char *source, const char *folder, const char *path,
                           struct bf_err *err)
{
    BF_CLOSE int root = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    BF_CLOSE int parent = root >= 0 ? bf_open_parent_beneath(root, path, make_folder, NULL) : -1;
    struct stat existing;
    /* One artifact may lie inside another, and a box may have left a symlink in its way. */
    if (parent < 0 ? errno == ENOTDIR
                   : fstatat(parent, bf_path_name(path), &existing, AT_SYMLINK_NOFOLLOW) == 0)
        return 0;
    if (parent < 0 ||
        (renameat(AT_FDCWD, source, parent, bf_path_name(path)) < 0 && errno != ENOENT))
        return bf_fail(err, errno, "cannot write %s/%s", folder, path);
    return 0;
}

/* Unpacks beside the target and then moves, since the way to the target may not be trusted. */
static int save(const char *blobs, const cJSON *file, const char *folder, const char *path,
                struct bf_err *err)
{
    const char *entry = bf_json_text(file, bf_json_get(file, "file") != NULL ? "file" : "entry");
    if (!bf_is_entry_name(path) || (entry != NULL && !bf_is_entry_name(entry)))
        return bf_fail(err, BF_EINPUT, "\"%s\" is not a valid path for a trial's file", path);
    BF_FREE char *staging = bf_format("%s/.unpacking-%s", folder, bf_random_hex(8).hex);
    BF_FREE char *source = bf_path_join(staging, entry != NULL ? bf_path_name(entry) : "");
    const struct bf_unpack_options as_new = {.ignore_ranks = true};
    if (bf_blob_unpack(blobs, bf_json_text(file, "blob"), staging, &as_new, err) < 0)
        return -1;
    int status = move_into_place(source, folder, path, err);
    return bf_remove_tree(staging, err) < 0 ? -1 : status;
}

char *bf_trial_step_folder(const char *folder, const struct bf_trial *step, struct bf_err *err)
{
    if (step->name != NULL && bf_is_entry_name(step->name) && strchr(step->name, '/') == NULL)
        return bf_format("%s/steps/%s", folder, step->name);
    bf_err_set(err, BF_EINPUT, "a step's name is not a valid folder name");
    return NULL;
}

int bf_trial_files_save(const char *blobs, const struct bf_trial *trial, const char *folder,
                        struct bf_err *err)
{
    BF_STRINGS names = {0};
    const cJSON *file = NULL;
    cJSON_ArrayForEach(file, trial->files)
        if (file->string != NULL && saved_path(file->string) != NULL)
            bf_strings_add(&names, file->string);
    bf_strings_sort(&names); /* a folder before what lies in it */
    if (bf_make_folders(folder, 0777, err) < 0)
        return -1;
    for (size_t i = 0; i < names.count; i++)
        if (save(blobs, bf_json_get(trial->files, names.items[i]), folder,
                 saved_path(names.items[i]), err) < 0)
            return -1;
    for (size_t i = 0; i < trial->step_count; i++) {
        BF_FREE char *own = bf_trial_step_folder(folder, &trial->steps[i], err);
        if (own == NULL || (cJSON_GetArraySize(trial->steps[i].files) > 0 &&
                            bf_trial_files_save(blobs, &trial->steps[i], own, err) < 0))
            return -1;
    }
    return 0;
}
