/* The steps that a live box plays on request. The attempt plays them as any others; this asks it
 * to, and afterwards hands the client their result, with the outputs sent to the scheduler.
 * A fork needs that result too, and the paths that have changed, to go on where the box is. */
#include "worker/live/stream.h"

#include "base/blob.h"
#include "base/text.h"
#include "worker/link/secrets.h"

#include <stdlib.h>
#include <string.h>
#include <utlist.h>

enum { SCHEDULER_PATIENCE_SECONDS = 30 }; /* its stream is cut by then, so the client asks again */

int bf_live_send_blobs(const struct bf_worker_host *host, const char *folder,
                       const struct bf_strings *blobs, struct bf_err *err)
{
    if (host->config->scheduler_blobs != NULL) {
        for (size_t i = 0; i < blobs->count; i++)
            if (!bf_blob_touch(host->blobs, blobs->items[i]) &&
                bf_blob_link(folder, host->blobs, blobs->items[i], err) < 0)
                return -1;
        return 0;
    }
    struct bf_transfer transfer = bf_worker_host_transfer(host, bf_http_new(NULL), folder);
    transfer.patience_seconds = SCHEDULER_PATIENCE_SECONDS;
    int status = bf_transfer_send(&transfer, blobs, err);
    bf_http_free(transfer.http);
    return status;
}

struct delivery {
    const struct bf_worker_host *host;
    struct bf_result result;
    struct bf_strings requests;
};

static void free_delivery(void *own)
{
    struct delivery *delivery = own;
    bf_record_free(&bf_result_shape, &delivery->result);
    bf_strings_free(&delivery->requests);
    free(delivery);
}

static int deliver(struct bf_file_task *task, struct bf_err *err)
{
    struct delivery *delivery = task->own;
    struct bf_result *result = &delivery->result;
    if (bf_blank_result(task->blanker, task->blobs, result, err) < 0)
        return -1;
    BF_STRINGS blobs = {0};
    for (size_t i = 0; i < result->output_count; i++)
        bf_strings_add(&blobs, result->outputs[i].blob);
    if (task->blob != NULL)
        bf_strings_add(&blobs, task->blob);
    bf_strings_sort_unique(&blobs);
    if (bf_live_send_blobs(delivery->host, task->blobs, &blobs, err) < 0)
        return -1;
    BF_JSON *json = bf_record_json(&bf_result_shape, result);
    bf_json_set(json, "requests", bf_strings_json(&delivery->requests));
    bf_json_set_text(json, "touched_paths", task->blob);
    BF_FREE char *text = bf_json_print(json);
    return bf_stream_send_output(task->client, text, strlen(text), err);
}

static void begin_delivery(struct bf_stream *stream, const char *touched)
{
    const struct bf_live_setup *parts = &stream->live->parts;
    struct bf_file_task *task = bf_stream_hand_over_blanked(stream);
    if (task == NULL)
        return;
    struct delivery *delivery = task->own = BF_NEW(struct delivery);
    task->free_own = free_delivery;
    task->blobs = bf_strdup(parts->box->blobs);
    task->blob = bf_strdup(touched);
    delivery->host = parts->host;
    bf_strings_extend(&delivery->requests, &parts->attempt->checkpoint.requests);
    bf_record_copy(&bf_result_shape, &parts->attempt->checkpoint.result, &delivery->result);
    bf_file_task_start(task, NULL, deliver, bf_stream_task_done, stream);
}

static void on_touched(void *owner, struct bf_file_task *task, const struct bf_err *err)
{
    struct bf_stream *stream = owner;
    stream->task = NULL;
    if (err != NULL)
        bf_stream_task_done(stream, task, err);
    else
        begin_delivery(stream, task->output.name.hex);
}

void bf_progress_begin(struct bf_stream *stream)
{
    const struct bf_live_setup *parts = &stream->live->parts;
    if (!bf_attempt_is_live(parts->attempt))
        bf_stream_fail(stream, BF_STREAM_BAD_REQUEST, "only a live box reports its progress");
    else if (stream->request.archive)
        stream->task = bf_workdir_list_touched(parts->workdir, on_touched, stream);
    else
        begin_delivery(stream, NULL);
}

static bool is_taking_snapshot(const struct bf_live *live)
{
    const struct bf_stream *stream;
    DL_FOREACH(live->streams, stream)
        if (stream->request.kind == BF_STREAM_SNAPSHOT && stream->begun)
            return true;
    return false;
}

void bf_play_go_on(struct bf_stream *stream)
{
    const struct bf_live_setup *parts = &stream->live->parts;
    const struct bf_attempt *attempt = parts->attempt;
    const struct bf_strings *requests = &attempt->checkpoint.requests;
    const char *key = stream->request.key;
    if (key == NULL || !bf_attempt_is_live(attempt) ||
        bf_template_on_request(attempt->template, 0) == attempt->template->step_count)
        bf_stream_fail(stream, BF_STREAM_BAD_REQUEST,
                       "this request needs a key, and a live box that has on_request steps");
    else if (attempt->state != BF_ATTEMPT_LIVE || !attempt->link.up || stream->task != NULL)
        return;
    else if (requests->count > 0 && bf_same(key, requests->items[requests->count - 1]))
        begin_delivery(stream, NULL);
    else if (bf_strings_has(requests, key))
        bf_stream_fail(stream, BF_STREAM_KEY_REUSED, "this key was used to verify an earlier step");
    else if (attempt->checkpoint.paused)
        bf_stream_fail(stream, BF_STREAM_PAUSED, "the box is paused; resume it first");
    else if (!bf_attempt_can_play(attempt))
        bf_stream_fail(stream, BF_STREAM_BAD_REQUEST,
                       "the task is over, because its verifier can run only once; to check work "
                       "in progress, verify a fork of the box");
    else if (!is_taking_snapshot(stream->live)) /* or the snapshot could catch the tests */
        parts->tell(parts->owner,
                    (struct bf_attempt_event){.kind = BF_ON_REQUEST,
                                              .text = key,
                                              .number = parts->count_oom_kills(parts->owner)});
}
