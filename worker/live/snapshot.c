/* A snapshot: the engine says which paths have changed, the init sends them, and they become one
 * more layer of the box's image. That image then travels as blobs, like any other. */
#include "worker/live/stream.h"

#include "base/files.h"
#include "base/text.h"
#include "worker/files/layer_tar.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_LAYERS = 120 }; /* Docker mounts no more than 125 */

/* What the engine and boxfleet put into each box anew. */
static const char not_the_boxs[] =
    "/boxfleet /dev /proc /sys /etc/hosts /etc/hostname /etc/resolv.conf";

struct snapshot_work {
    struct bf_worker_host *host;
    char *sandbox;
    char *image_id;
    struct bf_image image;
    struct bf_sandbox_changes changes;
    size_t requests; /* how many the box had played */
};

static void free_work(void *context)
{
    BF_FREE struct snapshot_work *work = context;
    free(work->sandbox);
    free(work->image_id);
    bf_record_free(&bf_image_shape, &work->image);
    bf_strings_free(&work->changes.paths);
    bf_strings_free(&work->changes.wholes);
}

static int pack_base(struct snapshot_work *work, const char *blobs, struct bf_err *err)
{
    struct bf_engine *engine = work->host->engine;
    bf_replace(&work->image.name, work->image_id);
    if (engine->pack_image(engine, &work->image, blobs, err) < 0)
        return -1;
    return bf_live_send_blobs(work->host, blobs, &work->image.layers, err);
}

/* The host may have pulled or built the image, which other hosts might not get byte for byte. So
 * it is packed, once for as long as the scheduler keeps its layers. */
static int send_base(struct snapshot_work *work, const char *blobs, struct bf_err *err)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static cJSON *packed; /* by the image's id */
    pthread_mutex_lock(&lock);
    packed = packed != NULL ? packed : cJSON_CreateObject();
    const cJSON *known = bf_json_get(packed, work->image_id);
    int status = 0;
    if (known == NULL || bf_record_read(&bf_image_shape, known, &work->image, err) < 0 ||
        bf_live_send_blobs(work->host, blobs, &work->image.layers, err) < 0)
        status = pack_base(work, blobs, err);
    if (status == 0)
        bf_json_set(packed, work->image_id, bf_record_json(&bf_image_shape, &work->image));
    pthread_mutex_unlock(&lock);
    return status;
}

static int add_to_config(struct bf_image *image, const struct bf_digest *layer, struct bf_err *err)
{
    BF_JSON *config = bf_json_parse(image->config, strlen(image->config), err);
    if (config == NULL)
        return -1;
    BF_FREE char *id = bf_format("sha256:%s", layer->hex);
    cJSON *ids = bf_json_get(bf_json_get(config, "rootfs"), "diff_ids");
    if (!cJSON_IsArray(ids))
        return bf_fail(err, BF_EINPUT, "the image's configuration lists no layers");
    cJSON_AddItemToArray(ids, cJSON_CreateString(id));
    if (cJSON_GetArraySize(bf_json_get(config, "history")) > 0)
        cJSON_AddItemToArray(bf_json_get(config, "history"),
                             cJSON_Parse("{\"created\": \"1970-01-01T00:00:00Z\", "
                                         "\"comment\": \"a boxfleet snapshot\"}"));
    free(image->config);
    image->config = bf_json_print(config);
    return 0;
}

static int add_layer(struct bf_file_task *task, struct bf_err *err)
{
    struct snapshot_work *work = task->own;
    struct bf_engine *engine = work->host->engine;
    BF_BLOB_WRITER *writer =
        bf_blob_writer_new(task->blobs, &(struct bf_blob_options){.threads = true});
    struct bf_blob blob;
    if (engine->list_changes(engine, work->sandbox, &work->changes, err) < 0 ||
        bf_layer_tar_write(task->files, &work->changes, &task->skip, writer, err) < 0 ||
        bf_blob_finish(writer, &blob, err) < 0 || add_to_config(&work->image, &blob.name, err) < 0)
        return -1;
    bf_strings_add(&work->image.layers, blob.name.hex);
    return bf_live_send_blobs(work->host, task->blobs,
                              &(struct bf_strings){(char *[]){blob.name.hex}, 1}, err);
}

static int make_image(struct bf_file_task *task, struct bf_err *err)
{
    struct snapshot_work *work = task->own;
    if (bf_make_folders(task->blobs, 0700, err) < 0 ||
        (work->image.config == NULL && send_base(work, task->blobs, err) < 0))
        return -1;
    if (work->image.layers.count >= MAX_LAYERS)
        return bf_fail(
            err, BF_ELIMIT,
            "a snapshot can have at most %d layers, including the image's layers and one "
            "for each earlier snapshot; continue from an earlier snapshot",
            MAX_LAYERS);
    return add_layer(task, err);
}

static int take_snapshot(struct bf_file_task *task, struct bf_err *err)
{
    struct snapshot_work *work = task->own;
    int status = make_image(task, err);
    struct bf_err left_for_the_trash;
    bf_remove_tree(task->blobs, &left_for_the_trash);
    if (status < 0)
        return bf_wrap(err, "take a snapshot");
    bf_replace(&work->image.name, "snapshot");
    BF_JSON *reply = cJSON_CreateObject();
    bf_json_set(reply, "image", bf_record_json(&bf_image_shape, &work->image));
    bf_json_set_number(reply, "request_count", (double)work->requests);
    BF_FREE char *text = bf_json_print(reply);
    return bf_stream_send_output(task->client, text, strlen(text), err);
}

void bf_snapshot_begin(struct bf_stream *stream)
{
    const struct bf_live_setup *parts = &stream->live->parts;
    const struct bf_template *template = parts->box->template;
    if (!bf_attempt_is_live(parts->attempt)) {
        bf_stream_fail(stream, BF_STREAM_BAD_REQUEST, "only a live box can have snapshots");
        return;
    }
    /* A fork would find what the verifier left: its output, and maybe the tests or their answers.
     */
    if (bf_template_on_request(template, 0) < template->step_count &&
        !bf_attempt_can_play(parts->attempt)) {
        bf_stream_fail(stream, BF_STREAM_BAD_REQUEST,
                       "the task is over, so the box cannot be forked; take snapshots and forks "
                       "before verify()");
        return;
    }
    struct snapshot_work *work = BF_NEW(struct snapshot_work);
    *work = (struct snapshot_work){.host = parts->host,
                                   .sandbox = bf_strdup(*parts->sandbox),
                                   .image_id = bf_strdup(parts->image->id),
                                   .requests = parts->attempt->checkpoint.requests.count,
                                   .image.config = bf_strdup(template->image.config)};
    bf_strings_extend(&work->image.layers, &template->image.layers);
    for (size_t i = 0; i < template->mount_count; i++)
        if (template->mounts[i].mode == BF_MOUNT_COPY)
            bf_strings_add(&work->changes.wholes, template->mounts[i].path);
    struct bf_file_task *task = bf_stream_hand_over(stream);
    task->own = work;
    task->free_own = free_work;
    task->blobs = bf_format("%s/snapshot-%s", parts->box->folder, bf_random_hex(8).hex);
    bf_strings_split(&task->skip, not_the_boxs, " ");
    if (task->request.path != NULL && task->request.path[0] == '/')
        bf_strings_add(&task->skip, task->request.path);
    bf_file_task_start(task, parts->box->link, take_snapshot, bf_stream_task_done, stream);
}
