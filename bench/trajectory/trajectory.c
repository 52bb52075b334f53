#include "bench/trajectory/trajectory.h"

#include "base/blob_reader.h"
#include "bench/trajectory/calls.h"

/* Blanking can make a recording longer than the gateway wrote it. */
#define MAX_FILE_BYTES ((size_t)(4 * BF_RECORDING_MAX_BYTES))

/* `file` is its entry among a trial's files, or NULL. */
static cJSON *from_recording(const char *text, size_t length, const cJSON *file, const char *agent,
                             bool token_ids, struct bf_err *err)
{
    BF_RECORDED_CALLS calls = {0};
    bf_recorded_calls_read(text, length, &calls);
    const cJSON *range = bf_json_get(file, "calls");
    if (cJSON_GetArraySize(range) == 2)
        bf_recorded_calls_keep(&calls, range->child->valueint, range->child->next->valueint);
    if (calls.count == 0) {
        bf_err_set(err, BF_EMISSING, "it has no trajectory: no model call was recorded%s%s",
                   calls.gaps.count > 0 ? ". " : "",
                   calls.gaps.count > 0 ? calls.gaps.items[0] : "");
        return NULL;
    }
    bf_recorded_calls_thread(&calls, bf_json_get(file, "ends"));
    cJSON *root = bf_recorded_calls_atif(&calls, agent);
    if (token_ids)
        bf_recorded_calls_add_token_ids(&calls);
    if (calls.gaps.count > 0)
        bf_json_set(
            bf_json_get(root, "extra"), "cut",
            cJSON_CreateStringArray((const char *const *)calls.gaps.items, (int)calls.gaps.count));
    return root;
}

cJSON *bf_trajectory_from_recording(const char *text, size_t length, const char *agent,
                                    bool token_ids, struct bf_err *err)
{
    return from_recording(text, length, NULL, agent, token_ids, err);
}

static const cJSON *file_of(const cJSON *files)
{
    const cJSON *recording = bf_json_get(files, "recording");
    return recording != NULL ? recording : bf_json_get(files, "trajectory");
}

const char *bf_trajectory_blob(const cJSON *files)
{
    const char *blob = bf_json_text(file_of(files), "blob");
    return blob != NULL && bf_is_digest(blob) && bf_json_text(file_of(files), "file") != NULL
               ? blob
               : NULL;
}

static cJSON *load(const char *blobs, const cJSON *files, const char *agent, bool token_ids,
                   struct bf_err *err)
{
    const char *blob = bf_trajectory_blob(files);
    BF_BUFFER text = {0};
    if (blob == NULL) {
        bf_err_set(err, BF_EMISSING, "it has no trajectory: %s",
                   bf_json_get(files, "requests") != NULL
                       ? "its calls were not recorded, as with --no-trajectory and in all runs of "
                         "boxfleet 0.2.0"
                       : "its agent has not called a model through boxfleet");
        return NULL;
    }
    if (bf_blob_file_to_buffer(blobs, blob, bf_json_text(file_of(files), "file"), MAX_FILE_BYTES,
                               &text, err) < 0) {
        bf_err_wrap(err, "its trajectory");
        return NULL;
    }
    if (bf_json_get(files, "recording") != NULL)
        return from_recording(bf_buffer_text(&text), text.length, file_of(files), agent, token_ids,
                              err);
    BF_JSON *imported = bf_json_parse(bf_buffer_text(&text), text.length, err);
    if (cJSON_IsArray(bf_json_get(imported, "steps")))
        return BF_TAKE(imported);
    bf_err_set(err, BF_EINPUT, "its imported trajectory is not an ATIF document");
    return NULL;
}

cJSON *bf_trajectory_load(const char *blobs, const cJSON *files, const char *agent,
                          struct bf_err *err)
{
    return load(blobs, files, agent, false, err);
}

cJSON *bf_trajectory_load_with_token_ids(const char *blobs, const cJSON *files, const char *agent,
                                         struct bf_err *err)
{
    return load(blobs, files, agent, true, err);
}
