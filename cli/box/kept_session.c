#include "cli/box/kept_session.h"

#include "base/blanker.h"
#include "base/blob_writer.h"
#include "base/files.h"
#include "base/log.h"
#include "base/text.h"
#include "cli/box/result.h"
#include "cli/client/jobs.h"
#include "proto/blanked.h"

#include <stdlib.h>

static int fetch(const struct bf_kept *kept, struct bf_client *client, const char *blob,
                 struct bf_err *err)
{
    if (bf_client_pull(client, blob, err) < 0)
        return -1;
    return bf_blob_link(bf_client_blobs(client), kept->blobs, blob, err);
}

static int save(struct bf_kept *kept, struct bf_client *client, struct bf_err *err)
{
    BF_STRINGS blobs = {0};
    bf_kept_blobs(&kept->record, &blobs);
    for (size_t i = 0; i < blobs.count; i++)
        if (!bf_blob_exists(kept->blobs, blobs.items[i]) &&
            fetch(kept, client, blobs.items[i], err) < 0)
            return -1;
    return bf_kept_save(kept, err);
}

int bf_kept_begin(struct bf_kept *kept, struct bf_client *client, const char *session,
                  struct bf_err *err)
{
    bf_replace(&kept->record.session, session);
    bf_replace(&kept->record.scheduler, bf_client_address(client)->url);
    return save(kept, client, err);
}

int bf_kept_push(const struct bf_kept *kept, struct bf_client *client, struct bf_err *err)
{
    BF_STRINGS blobs = {0};
    bf_kept_blobs(&kept->record, &blobs);
    if (bf_make_folders(bf_client_blobs(client), 0700, err) < 0)
        return -1;
    for (size_t i = 0; i < blobs.count; i++)
        if (bf_blob_link(kept->blobs, bf_client_blobs(client), blobs.items[i], err) < 0)
            return -1;
    return bf_client_push(client, &blobs, err);
}

static bool has_collected(const struct bf_result *result, const char *name)
{
    const struct bf_step_result *step = bf_result_step(result, name);
    if (step != NULL && step->detail != NULL)
        bf_log(BF_WARNING, "could not save the box's files: %s", step->detail);
    /* Half a folder would be worse than the whole one of the session before. */
    return step != NULL && step->end == BF_END_EXITED && step->past_limit == NULL;
}

/* A kept box goes on from its exact files, and a login among them may be a value of --env. */
static int put_secrets_back(struct bf_kept *kept, struct bf_client *client,
                            const struct bf_strings *names, char **blob, struct bf_err *err)
{
    BF_BLANKER *restorer = bf_blanker_new(BF_RESTORE);
    for (size_t i = 0; i < names->count; i++) {
        const char *value = getenv(names->items[i]);
        if (value == NULL)
            return bf_fail(err, BF_EINPUT, "the files of %s held the value of %s; export it again",
                           kept->name, names->items[i]);
        bf_blanker_add(restorer, names->items[i], value);
    }
    struct bf_blob restored;
    BF_STRINGS met = {0};
    if (fetch(kept, client, *blob, err) < 0 ||
        bf_blanker_blob(restorer, kept->blobs, *blob, &restored, &met, err) < 0)
        return -1;
    if (met.count > 0)
        bf_replace(blob, restored.name.hex);
    return 0;
}

static int take_folder(struct bf_kept *kept, struct bf_client *client,
                       const struct bf_result *result, const char *step, char **slot,
                       struct bf_err *err)
{
    const struct bf_output *output = bf_result_output(result, step);
    struct bf_blob empty;
    BF_BLOB_WRITER *writer = bf_blob_writer_new(kept->blobs, NULL);
    if (output == NULL && bf_blob_finish(writer, &empty, err) < 0)
        return -1;
    bf_replace(slot, output != NULL ? output->blob : empty.name.hex);
    BF_STRINGS blanked = {0};
    bf_result_blanked(result, step, &blanked);
    return blanked.count > 0 ? put_secrets_back(kept, client, &blanked, slot, err) : 0;
}

static int take_result(struct bf_kept *kept, struct bf_client *client,
                       const struct bf_result *result, struct bf_err *err)
{
    struct bf_kept_record *record = &kept->record;
    const struct bf_output *patch = bf_result_output(result, BF_BOX_CHANGES ".patch");
    if (take_folder(kept, client, result, BF_KEPT_FILES, &record->files, err) < 0 ||
        take_folder(kept, client, result, BF_KEPT_HOME, &record->home, err) < 0)
        return -1;
    const struct bf_step_result *changes = bf_result_step(result, BF_BOX_CHANGES);
    if (changes == NULL || changes->end != BF_END_EXITED) {
        bf_log(BF_WARNING,
               "the files of %s are kept, but this session's changes could not be collected; a "
               "later patch will include only the files that change again",
               kept->name);
        return 0;
    }
    bf_replace(&record->patch, patch != NULL ? patch->blob : NULL);
    if (patch == NULL)
        return 0;
    BF_STRINGS blanked = {0};
    bf_result_blanked(result, patch->name, &blanked);
    if (put_secrets_back(kept, client, &blanked, &record->patch, err) < 0)
        return -1;
    return bf_blob_sync(kept->blobs, record->patch, err);
}

int bf_kept_collect(struct bf_kept *kept, struct bf_client *client, struct bf_err *err)
{
    struct bf_kept_record *record = &kept->record;
    if (record->session == NULL)
        return 0;
    if (!bf_same(record->scheduler, bf_client_address(client)->url))
        return bf_fail(err, BF_EINPUT,
                       "the last session of %s is still stored on the scheduler %s; resume the box "
                       "once with that scheduler",
                       kept->name, record->scheduler);
    BF_JOB_RESULT result = {0};
    if (bf_box_result_await(client, record->session, &result, NULL, err) < 0 &&
        err->code != BF_EMISSING)
        return -1;
    BF_FREE char *session = BF_TAKE(record->session);
    bool is_whole = has_collected(&result, BF_KEPT_FILES) && has_collected(&result, BF_KEPT_HOME);
    if (!is_whole && record->files == NULL) {
        bf_log(BF_WARNING, "the box left nothing to keep as %s", kept->name);
        return bf_remove_tree(kept->folder, err);
    }
    if (!is_whole)
        bf_log(BF_WARNING,
               "the last session could not be saved, so %s is as it was before that session",
               kept->name);
    if ((is_whole && take_result(kept, client, &result, err) < 0) || save(kept, client, err) < 0)
        return -1;
    if (is_whole)
        bf_jobs_remove(client, session); /* it holds the box's logins */
    return 0;
}
