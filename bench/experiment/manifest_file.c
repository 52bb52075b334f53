#include "bench/experiment/manifest_file.h"

#include "base/files.h"
#include "base/text.h"

#include <errno.h>

static int read_first_line(const char *path, struct bf_buffer *line, struct bf_err *err)
{
    BF_FILE *file = fopen(path, "re");
    return file != NULL ? bf_file_read_line(file, path, BF_MAX_MANIFEST_TEXT, line, err)
                        : bf_fail(err, errno, "cannot read %s", path);
}

static cJSON *read_manifest_json(const char *path, struct bf_err *err)
{
    BF_BUFFER text = {0};
    if ((bf_ends_with(path, ".jsonl") ? read_first_line(path, &text, err)
                                      : bf_file_read(path, BF_MAX_MANIFEST_TEXT, &text, err)) < 0)
        return NULL;
    BF_JSON *json = bf_json_parse(bf_buffer_text(&text), text.length, err);
    if (bf_json_get(json, "manifest") != NULL)
        return cJSON_DetachItemFromObjectCaseSensitive(json, "manifest");
    return BF_TAKE(json);
}

bool bf_is_manifest_file(const char *path)
{
    struct bf_err err;
    BF_JSON *json = bf_ends_with(path, ".json") ? read_manifest_json(path, &err) : NULL;
    return bf_ends_with(path, ".jsonl") || bf_json_get(json, "settings") != NULL;
}

static bool has_every_name(const struct bf_manifest *manifest)
{
    bool named = manifest->task_count > 0 && manifest->arm_count > 0;
    for (size_t i = 0; i < manifest->task_count; i++)
        named &= manifest->tasks[i].name != NULL;
    for (size_t i = 0; i < manifest->arm_count; i++)
        named &= manifest->arms[i].name != NULL && manifest->arms[i].harness != NULL;
    return named;
}

int bf_manifest_file_read(const char *path, struct bf_manifest *manifest, struct bf_err *err)
{
    BF_JSON *json = read_manifest_json(path, err);
    if (json == NULL || bf_record_read(&bf_manifest_shape, json, manifest, err) < 0)
        return -1;
    if (manifest->format > BF_MANIFEST_FORMAT)
        return bf_fail(err, BF_EINPUT, "was written by a newer boxfleet; upgrade this one");
    if (!bf_manifest_has_inputs(manifest))
        return bf_fail(err, BF_EINPUT, "holds imported results, which have no tasks to run");
    if (!has_every_name(manifest))
        return bf_fail(err, BF_EINPUT,
                       "holds no manifest; make one with `boxfleet export RUN --format jsonl`");
    bf_manifest_forget_run(manifest);
    return 0;
}
