#include "proto/stream.h"

#include "base/files.h"
#include "base/text.h"

#include <errno.h>

const char *const bf_stream_kind_names[] = {
    "attach", "log",       "exec", "put",    "get",  "patch",    "journal", "pause",    "resume",
    "ready",  "recording", "list", "remove", "port", "snapshot", "play",    "progress", NULL};
const char *const bf_stream_error_names[] = {"failed",    "bad_request", "no_file", "no_program",
                                             "is_folder", "too_large",   "paused",  "key_reused",
                                             "ended",     NULL};

static const struct bf_field request_fields[] = {
    BF_FIELD_OF(bf_stream_request, kind, BF_CHOICE, bf_stream_kind_names),
    BF_FIELD(bf_stream_request, step, BF_TEXT),
    BF_FIELD(bf_stream_request, command, BF_TEXTS),
    BF_FIELD(bf_stream_request, dir, BF_TEXT),
    BF_FIELD(bf_stream_request, user, BF_TEXT),
    BF_FIELD(bf_stream_request, env, BF_MAP),
    BF_FIELD(bf_stream_request, timeout_seconds, BF_NUMBER),
    BF_FIELD(bf_stream_request, input, BF_FLAG),
    BF_FIELD(bf_stream_request, terminal, BF_FLAG),
    BF_FIELD(bf_stream_request, rows, BF_INTEGER),
    BF_FIELD(bf_stream_request, columns, BF_INTEGER),
    BF_FIELD(bf_stream_request, key, BF_TEXT),
    BF_FIELD(bf_stream_request, input_sha256, BF_TEXT),
    BF_FIELD(bf_stream_request, path, BF_TEXT),
    BF_FIELD(bf_stream_request, archive, BF_FLAG),
    BF_FIELD(bf_stream_request, mode, BF_INTEGER),
    BF_FIELD(bf_stream_request, port, BF_INTEGER),
};
const struct bf_shape bf_stream_request_shape = BF_SHAPE(bf_stream_request, request_fields);

static const struct bf_field end_fields[] = {
    BF_FIELD_OF(bf_stream_end, end, BF_CHOICE, bf_step_end_names),
    BF_FIELD(bf_stream_end, exit_code, BF_INTEGER),
    BF_FIELD(bf_stream_end, seconds, BF_NUMBER),
    BF_FIELD(bf_stream_end, detail, BF_TEXT),
};
const struct bf_shape bf_stream_end_shape = BF_FULL_SHAPE(bf_stream_end, end_fields);

void bf_stream_add_frame(struct bf_buffer *out, int type, const void *payload, size_t length)
{
    size_t done = 0;
    do {
        size_t piece = length - done < BF_FRAME_CHUNK ? length - done : BF_FRAME_CHUNK;
        char header[BF_FRAME_HEADER];
        bf_frame_header(header, type, piece);
        bf_buffer_add(out, header, sizeof header);
        if (piece > 0)
            bf_buffer_add(out, (const char *)payload + done, piece);
        done += piece;
    } while (done < length);
}

static int code_of(const char *error)
{
    static const int codes[] = {
        [BF_STREAM_FAILED] = BF_EFAILED,   [BF_STREAM_BAD_REQUEST] = BF_EINPUT,
        [BF_STREAM_NO_FILE] = BF_EMISSING, [BF_STREAM_NO_PROGRAM] = BF_EMISSING,
        [BF_STREAM_IS_FOLDER] = BF_EINPUT, [BF_STREAM_TOO_LARGE] = BF_ELIMIT,
        [BF_STREAM_PAUSED] = BF_ECONFLICT, [BF_STREAM_KEY_REUSED] = BF_ECONFLICT,
        [BF_STREAM_ENDED] = BF_ECONFLICT,
    };
    for (size_t i = 0; i < BF_COUNT(codes); i++)
        if (bf_same(error, bf_stream_error_names[i]))
            return codes[i];
    return BF_EFAILED;
}

int bf_stream_read_end(const struct bf_frame *frame, struct bf_stream_end *end, struct bf_err *err)
{
    BF_JSON *json = bf_json_parse(frame->data, frame->length, err);
    if (json == NULL)
        return bf_wrap(err, "the end of the box's stream");
    if (frame->type == BF_FRAME_END)
        return end == NULL ? 0 : bf_record_read(&bf_stream_end_shape, json, end, err);
    const char *message = bf_json_text(json, "message");
    return bf_fail(err, code_of(bf_json_text(json, "error")), "%s",
                   message != NULL ? message : "the box's stream failed");
}
