/* A result and its outputs on their way out: the box's secrets are blanked in them, and then they
 * are stored and delivered. A later job gets the secrets back in its inputs. */
#include "base/files.h"
#include "base/log.h"
#include "base/text.h"
#include "base/units.h"
#include "proto/blanked.h"
#include "proto/recording.h"
#include "worker/image/image.h"
#include "worker/link/secrets.h"
#include "worker/runner/parts.h"

#include <string.h>

enum { UPLOAD_PATIENCE_SECONDS = 5 };

void bf_runner_describe(const struct bf_runner *runner, struct bf_result *result)
{
    const struct bf_attempt_record *record = &runner->record;
    bf_replace(&result->image_id,
               record->started_at != 0 ? bf_image_id(&record->assets.image) : NULL);
    result->image_built = bf_image_stand_in(&record->template.image, &record->assets.image) != NULL;
    result->started_at = record->started_at;
    const struct bf_engine_facts *engine = &runner->engine->facts;
    bf_replace(&result->engine, record->started_at != 0 ? engine->driver : NULL);
    result->limits_watched = record->started_at != 0 && bf_engine_limits_are_watched(engine);
}

void bf_copy_result(struct bf_runner *runner, struct bf_runner_task *task)
{
    bf_record_copy(&bf_result_shape, &runner->attempt.checkpoint.result, &task->result);
}

void bf_copy_last_result(struct bf_runner *runner, struct bf_runner_task *task)
{
    bf_copy_result(runner, task);
    bf_runner_describe(runner, &task->result);
    task->result.finished_at = bf_wall_ms();
}

static int blank_result(const struct bf_runner *runner, struct bf_result *result,
                        struct bf_err *err)
{
    BF_BLANKER *blanker = bf_template_blanker(&runner->record.template, runner->record.order.inputs,
                                              runner->box.secrets);
    if (blanker == NULL) {
        cJSON_Delete(BF_TAKE(result->texts));
        return result->output_count == 0
                   ? 0
                   : bf_fail(err, BF_EMISSING, "its worker was restarted, and lacks its secrets");
    }
    return bf_blank_result(blanker, runner->box.blobs, result, err);
}

/* One of the gateway's folders, which is absent if it had nothing to keep. */
static void add_folder(const struct bf_runner *runner, const char *name, struct bf_result *result)
{
    BF_FREE char *folder = bf_runner_path(runner, name);
    struct bf_blob blob;
    struct bf_err err;
    if (!bf_is_folder(folder))
        return;
    if (bf_blob_pack(runner->box.blobs, folder, NULL, &blob, &err) < 0)
        bf_log(BF_WARNING, "%s: its output \"%s\" is lost: %s", runner->key, name, err.msg);
    else
        *BF_APPEND(result->outputs, result->output_count) =
            (struct bf_output){bf_strdup(name), bf_strdup(blob.name.hex), blob.bytes};
}

int bf_store_result(struct bf_runner *runner, struct bf_runner_task *task, struct bf_err *err)
{
    struct bf_result *result = task->answer.result = &task->result;
    add_folder(runner, BF_OUTPUT_REQUESTS, result);
    add_folder(runner, BF_OUTPUT_RECORDING, result);
    for (size_t i = 0; i < runner->sidecar_count && i < result->service_count; i++)
        if (bf_runner_store_sidecar_log(runner, i, result, err) < 0)
            bf_log(BF_WARNING, "%s: a sidecar's log is lost: %s", runner->key, err->msg);
    if (blank_result(runner, result, err) < 0) {
        bf_err_wrap(err, "secrets could not be redacted from its outputs");
        bf_log(BF_WARNING, "%s: %s", runner->key, err->msg);
        bf_result_drop_outputs(result, err->msg);
    }
    return runner->attempt.refusal != NULL ? 0 : bf_runner_write_result(runner, result, false, err);
}

int bf_sync_result(struct bf_runner *runner, struct bf_runner_task *task, struct bf_err *err)
{
    for (size_t i = 0; i < task->result.output_count; i++) {
        if (bf_blob_sync(runner->box.blobs, task->result.outputs[i].blob, err) < 0)
            return -1;
    }
    return bf_runner_write_result(runner, &task->result, true, err);
}

static int upload(const struct bf_runner *runner, const struct bf_strings *blobs,
                  struct bf_err *err)
{
    struct bf_transfer transfer = {.http = bf_http_new(NULL),
                                   .address = &runner->all->host->scheduler,
                                   .blobs = runner->box.blobs,
                                   .patience_seconds = UPLOAD_PATIENCE_SECONDS};
    int status = bf_transfer_send(&transfer, blobs, err);
    bf_http_free(transfer.http);
    return status;
}

int bf_deliver_outputs(struct bf_runner *runner, struct bf_runner_task *task, struct bf_err *err)
{
    const struct bf_worker_host *host = runner->all->host;
    BF_STRINGS blobs = {0};
    for (size_t i = 0; i < task->result.output_count; i++)
        bf_strings_add(&blobs, task->result.outputs[i].blob);
    if (host->config->scheduler_blobs == NULL)
        return upload(runner, &blobs, err);
    for (size_t i = 0; i < blobs.count; i++) {
        if (bf_blob_link(runner->box.blobs, host->blobs, blobs.items[i], err) < 0 ||
            bf_blob_sync(host->blobs, blobs.items[i], err) < 0)
            return -1;
    }
    return 0;
}

static int restore_input(struct bf_runner *runner, const char *name, struct bf_err *err)
{
    cJSON *inputs = runner->record.order.inputs;
    BF_FREE char *prefix = bf_format(BF_BLANKED_PREFIX, name);
    BF_BLANKER *restorer = bf_blanker_new(BF_RESTORE);
    const cJSON *receipt = NULL;
    cJSON_ArrayForEach(receipt, inputs) {
        /* With another blob, the input has been restored already. */
        if (!bf_starts_with(receipt->string, prefix) ||
            !bf_same(receipt->valuestring, bf_json_text(inputs, name)))
            continue;
        const char *secret = receipt->string + strlen(prefix);
        const char *value = bf_json_text(runner->box.secrets, secret);
        if (value == NULL)
            return bf_fail(err, BF_EINPUT,
                           "the stored work held the value of %s, which was redacted; export that "
                           "variable and try again",
                           secret);
        bf_blanker_add(restorer, secret, value);
    }
    if (bf_blanker_is_empty(restorer))
        return 0;
    struct bf_blob blob;
    BF_STRINGS met = {0};
    if (bf_blanker_blob(restorer, runner->box.blobs, bf_json_text(inputs, name), &blob, &met, err) <
        0)
        return -1;
    if (met.count > 0)
        bf_json_set_text(inputs, name, blob.name.hex);
    return 0;
}

int bf_runner_restore_inputs(struct bf_runner *runner, struct bf_err *err)
{
    const struct bf_template *template = &runner->record.template;
    for (size_t i = 0; i < template->step_count; i++) {
        const char *input = template->steps[i].input;
        if (input != NULL && restore_input(runner, input, err) < 0)
            return -1;
    }
    return 0;
}
