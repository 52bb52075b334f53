#include "cli/box/prepare.h"

#include "base/blob_writer.h"
#include "bench/run/agent.h"
#include "bench/secrets/secrets.h"
#include "cli/client/blobs.h"
#include "cli/command.h"

static int start_keeping(struct bf_client *client, struct bf_box_request *request,
                         struct bf_kept_record *record, struct bf_err *err)
{
    const struct bf_image *image = &request->manifest.tasks->environment.image;
    record->origin = bf_strdup(request->origin);
    record->base = bf_strdup(request->base);
    if (image->context != NULL)
        bf_record_copy(&bf_image_shape, image, &record->image);
    BF_BLOB_WRITER *writer = bf_blob_writer_new(bf_client_blobs(client), NULL);
    struct bf_blob empty;
    if (bf_blob_finish(writer, &empty, err) < 0)
        return -1;
    request->kept_home = record->home = bf_strdup(empty.name.hex);
    BF_STRINGS blobs = {0};
    bf_strings_add(&blobs, record->home);
    return bf_client_push(client, &blobs, err);
}

static int resume(struct bf_client *client, struct bf_box_request *request, struct bf_kept *kept,
                  struct bf_err *err)
{
    const struct bf_kept_record *record = &kept->record;
    struct bf_task *task = request->manifest.tasks;
    if (bf_kept_collect(kept, client, err) < 0)
        return -1;
    if (record->files == NULL)
        return bf_fail(err, BF_EINPUT, "start a new box with --keep %s", kept->name);
    if (bf_kept_carry_over(kept, request->arguments->words.items[0], &request->also, err) < 0)
        return -1;
    task->snapshot = bf_strdup(record->files);
    if (record->image.context != NULL) {
        bf_record_free(&bf_image_shape, &task->environment.image);
        bf_record_copy(&bf_image_shape, &record->image, &task->environment.image);
    }
    request->base = record->base;
    request->origin = record->origin;
    request->kept_home = record->home;
    return bf_kept_push(kept, client, err);
}

static int find_files(struct bf_client *client, struct bf_box_request *request,
                      struct bf_kept *kept, struct bf_err *err)
{
    const struct bf_arguments *arguments = request->arguments;
    if (bf_arguments_has(arguments, "resume"))
        return resume(client, request, kept, err);
    struct bf_task *task = request->manifest.tasks;
    BF_FREE char *home = bf_cli_home(arguments);
    if (bf_box_pack_project(arguments, arguments->words.items[0], home, bf_client_blobs(client),
                            task, err) < 0)
        return -1;
    request->base = request->origin = task->snapshot != NULL ? task->snapshot : task->before_setup;
    return kept != NULL ? start_keeping(client, request, &kept->record, err) : 0;
}

static int fit_to_hosts(struct bf_client *client, struct bf_box_request *request,
                        struct bf_err *err)
{
    BF_JSON *reply = bf_client_get(client, err, "/v1/hosts");
    if (reply == NULL || bf_box_request_fit(request, bf_json_get(reply, "hosts"), err) < 0)
        return -1;
    if (bf_client_is_local(client) || request->mounts.mount_count == 0)
        return 0;
    BF_STRINGS packed = {0};
    if (bf_box_pack_mounts(request, bf_client_blobs(client), &packed, err) < 0)
        return -1;
    return bf_client_push(client, &packed, err);
}

int bf_box_session_prepare(struct bf_box_request *request, struct bf_kept *kept,
                           struct bf_box_session *session, struct bf_err *err)
{
    struct bf_client *client = session->client;
    struct bf_manifest *manifest = &request->manifest;
    if (fit_to_hosts(client, request, err) < 0)
        return -1;
    if (manifest->arm_count > 0 &&
        bf_harness_pack(&request->harness, bf_client_blobs(client), manifest->arms, err) < 0)
        return -1;
    if (find_files(client, request, kept, err) < 0 ||
        bf_client_push_manifest(client, manifest, err) < 0)
        return -1;
    session->submission.secrets = bf_secrets_for_run(manifest, err);
    if (session->submission.secrets == NULL)
        return -1;
    bf_template_for_box(request, bf_box_session_template(session));
    bf_agent_add_meters(&manifest->settings, &session->submission);
    session->base = bf_strdup(request->base);
    if (kept == NULL)
        return 0;
    if (!bf_arguments_has(request->arguments, "resume"))
        bf_kept_note_options(kept, request->arguments);
    return bf_kept_begin(kept, client, session->submission.group, err);
}
