/* POST /v1/boxes/{box}/exec: one JSON answer, or a line of JSON for each piece of output. */
#include "scheduler/api/box_call.h"

#include "base/files.h"
#include "base/hash.h"
#include "base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <gnutls/gnutls.h>
#include <stdlib.h>
#include <string.h>

enum { SHORT_OUTPUT_BYTES = 128 * 1024 };

enum encoding { AS_TEXT, AS_BASE64 };

struct exec_body {
    struct bf_strings command;
    double timeout_seconds;
    char *dir;
    char *user;
    cJSON *env;
    char *input;
    enum encoding encoding;
    bool stream;
};

static const char *const encoding_names[] = {"text", "base64", NULL};
static const struct bf_field exec_body_fields[] = {
    BF_FIELD(exec_body, command, BF_TEXTS),
    BF_FIELD(exec_body, timeout_seconds, BF_NUMBER),
    BF_FIELD(exec_body, dir, BF_TEXT),
    BF_FIELD(exec_body, user, BF_TEXT),
    BF_FIELD(exec_body, env, BF_MAP),
    {"stdin", BF_TEXT, offsetof(struct exec_body, input), NULL, 0},
    BF_FIELD_OF(exec_body, encoding, BF_CHOICE, encoding_names),
    BF_FIELD(exec_body, stream, BF_FLAG),
};
static const struct bf_shape exec_body_shape = BF_SHAPE(exec_body, exec_body_fields);

/* A finished command, on its way through the pool: its output may be long. */
struct exec_outcome {
    uv_loop_t *loop;
    struct bf_request *request;
    cJSON *json;
    struct bf_spool *spool; /* NULL if it printed nothing */
    bool base64;
    char *text; /* the answer is this, or the file */
    size_t length;
    int fd;
    struct bf_err err;
};

/* The bytes as a JSON string. Base64 needs no escaping, which would take longer than all the rest.
 */
static char *quote(const char *bytes, size_t length, bool base64)
{
    if (!base64 || length == 0) {
        BF_FREE char *text = bf_text_utf8(bytes, length);
        BF_JSON *json = cJSON_CreateString(text);
        return bf_json_print(json);
    }
    gnutls_datum_t plain = {(unsigned char *)bytes, (unsigned)length};
    gnutls_datum_t encoded = {0};
    if (gnutls_base64_encode2(&plain, &encoded) < 0)
        abort(); /* out of memory */
    char *quoted = bf_format("\"%.*s\"", (int)encoded.size, (const char *)encoded.data);
    gnutls_free(encoded.data);
    return quoted;
}

static cJSON *json_of_end(const struct bf_stream_end *end)
{
    cJSON *json = cJSON_CreateObject();
    bf_json_set_number(json, "exit_code", (double)end->exit_code);
    bf_json_set_flag(json, "timed_out", end->end == BF_END_TIMEOUT);
    bf_json_set_flag(json, "truncated", end->end == BF_END_DISK);
    bf_json_set_text(json, "end", bf_step_end_names[end->end]);
    bf_json_set_number(json, "seconds", end->seconds);
    bf_json_set_text(json, "detail", end->detail);
    return json;
}

static void send_input(struct bf_box_call *call)
{
    if (call->input.length > 0)
        bf_box_call_send(call, call->input.data, call->input.length);
    if (bf_json_flag(call->asked, "input"))
        bf_box_call_send(call, "", 0);
    bf_buffer_free(&call->input);
}

/* How many of the last bytes are the start of a UTF-8 character that is still to be finished. */
static size_t unfinished_tail(const struct bf_buffer *text)
{
    for (size_t count = 1; count <= 3 && count <= text->length; count++) {
        unsigned char byte = (unsigned char)text->data[text->length - count];
        size_t whole = byte >= 0xf0 ? 4 : byte >= 0xe0 ? 3 : byte >= 0xc0 ? 2 : 1;
        if ((byte & 0xc0) != 0x80)
            return count < whole ? count : 0;
    }
    return 0;
}

/* Writes a JSON string a piece at a time. No piece ends inside a character or a group of base64. */
static int write_part(const struct exec_outcome *outcome, enum bf_spool_part part, FILE *out,
                      struct bf_err *err)
{
    BF_BUFFER kept = {0};
    (void)fputc('"', out);
    for (int more = outcome->spool != NULL; more > 0;) {
        if ((more = bf_spool_read(outcome->spool, part, &kept, err)) < 0)
            return -1;
        size_t tail = outcome->base64 ? kept.length % 3 : unfinished_tail(&kept);
        size_t length = kept.length - (more > 0 ? tail : 0);
        BF_FREE char *quoted = quote(bf_buffer_text(&kept), length, outcome->base64);
        (void)fwrite(quoted + 1, 1, strlen(quoted) - 2, out);
        bf_buffer_consume(&kept, length);
    }
    (void)fputc('"', out);
    return 0;
}

static int write_outcome(const struct exec_outcome *outcome, FILE *out, struct bf_err *err)
{
    BF_FREE char *head = bf_json_print(outcome->json);
    (void)fprintf(out, "%.*s,\"stdout\":", (int)strlen(head) - 1, head);
    if (write_part(outcome, BF_SPOOL_OUT, out, err) < 0)
        return -1;
    (void)fputs(",\"stderr\":", out);
    if (write_part(outcome, BF_SPOOL_ERRORS, out, err) < 0)
        return -1;
    (void)fputc('}', out);
    return 0;
}

/* A short answer is made in memory, and so needs no room on the disk. */
static void make_answer(void *context)
{
    struct exec_outcome *outcome = context;
    bool is_long = outcome->spool != NULL && bf_spool_bytes(outcome->spool) > SHORT_OUTPUT_BYTES;
    BF_FILE *out = is_long ? tmpfile() : open_memstream(&outcome->text, &outcome->length);
    if (out != NULL && write_outcome(outcome, out, &outcome->err) < 0)
        return;
    if (out == NULL || fflush(out) != 0 || ferror(out) ||
        (is_long && (outcome->fd = fcntl(fileno(out), F_DUPFD_CLOEXEC, 3)) < 0))
        bf_err_set(&outcome->err, errno, "keep the command's output in a temporary file");
}

static void send_answer(void *context)
{
    BF_FREE struct exec_outcome *outcome = context;
    if (outcome->err.code != 0)
        bf_answer_error(outcome->request, &outcome->err);
    else if (outcome->fd >= 0)
        bf_answer_file(outcome->request, "application/json", outcome->fd);
    else
        bf_answer_bytes(outcome->request, 200, "application/json", outcome->text, outcome->length);
    if (outcome->spool != NULL)
        bf_spool_free(outcome->spool);
    cJSON_Delete(outcome->json);
    free(outcome->text);
}

static void start_answer(void *context)
{
    struct exec_outcome *outcome = context;
    bf_work(outcome->loop, make_answer, send_answer, outcome);
}

static void answer_whole(struct bf_box_call *call, const struct bf_stream_end *end)
{
    struct exec_outcome *outcome = BF_NEW(struct exec_outcome);
    *outcome = (struct exec_outcome){.loop = call->api->loop,
                                     .request = call->request,
                                     .json = json_of_end(end),
                                     .spool = BF_TAKE(call->spool),
                                     .base64 = call->base64,
                                     .fd = -1};
    bf_request_on_gone(call->request, NULL, NULL);
    if (outcome->spool != NULL)
        bf_spool_close(outcome->spool, start_answer, outcome);
    else
        start_answer(outcome);
}

static void write_piece(struct bf_box_call *call, struct bf_buffer *kept, bool last)
{
    size_t length = kept->length - (last || call->base64 ? 0 : unfinished_tail(kept));
    if (length == 0)
        return;
    cJSON *line = cJSON_CreateObject();
    BF_FREE char *quoted = quote(kept->data, length, call->base64);
    cJSON_AddRawToObject(line, kept == &call->out ? "stdout" : "stderr", quoted);
    bf_buffer_consume(kept, length);
    bf_box_call_write_line(call, line);
}

static void pass_output(struct bf_box_call *call, const struct bf_frame *frame)
{
    struct bf_buffer *kept = frame->type == BF_FRAME_STDOUT ? &call->out : &call->errors;
    bf_buffer_add(kept, frame->data, frame->length);
    write_piece(call, kept, false);
}

static void end_lines(struct bf_box_call *call, const struct bf_stream_end *end)
{
    write_piece(call, &call->out, true);
    write_piece(call, &call->errors, true);
    bf_box_call_write_line(call, json_of_end(end));
    bf_answer_end(call->request, true);
}

static int decode_input(const struct exec_body *body, struct bf_buffer *out, struct bf_err *err)
{
    if (body->input == NULL || body->input[0] == '\0')
        return 0;
    if (body->encoding == AS_TEXT) {
        bf_buffer_add_text(out, body->input);
        return 0;
    }
    gnutls_datum_t encoded = {(unsigned char *)body->input, (unsigned)strlen(body->input)};
    gnutls_datum_t plain = {0};
    if (gnutls_base64_decode2(&encoded, &plain) < 0)
        return bf_fail(err, BF_EINPUT, "stdin is not base64");
    bf_buffer_add(out, plain.data, plain.size);
    gnutls_free(plain.data);
    return 0;
}

/* cJSON would silently end the string there. */
static bool has_escaped_nul(const char *json)
{
    for (const char *at = strchr(json, '\\'); at != NULL && at[1] != '\0';
         at = strchr(at + 2, '\\'))
        if (bf_starts_with(at, "\\u0000"))
            return true;
    return false;
}

static int read_body(const struct bf_request *request, struct exec_body *body, struct bf_err *err)
{
    BF_JSON *json = bf_request_json(request, err);
    if (json == NULL || bf_record_read_strict(&exec_body_shape, json, body, err) < 0)
        return -1;
    if (has_escaped_nul(bf_buffer_text(bf_request_body(request))))
        return bf_fail(err, BF_EINPUT,
                       "text cannot hold a NUL; for stdin, use the encoding base64");
    if (body->command.count == 0)
        return bf_fail(err, BF_EINPUT, "command must be a list of words, such as [\"ls\", \"-l\"]");
    if (body->timeout_seconds < 0 || body->timeout_seconds > 1e9)
        return bf_fail(err, BF_EINPUT, "timeout_seconds must be from 0 to 1e9; 0 means no timeout");
    return 0;
}

/* A request on its way through the pool: its input may be long. */
struct exec_reading {
    struct bf_http_api *api;
    struct bf_request *request;
    struct exec_body body;
    struct bf_buffer input;
    struct bf_digest input_digest;
    bool failed;
    struct bf_err err;
};

static void read_on_pool(void *context)
{
    struct exec_reading *reading = context;
    reading->failed = read_body(reading->request, &reading->body, &reading->err) < 0 ||
                      decode_input(&reading->body, &reading->input, &reading->err) < 0;
    reading->input_digest = bf_sha256(bf_buffer_text(&reading->input), reading->input.length);
}

static void start_call(struct exec_reading *reading)
{
    static const struct bf_box_call_kind whole = {
        .opened = send_input, .output = bf_box_call_keep, .ended = answer_whole};
    static const struct bf_box_call_kind in_lines = {.opened = send_input,
                                                     .output = pass_output,
                                                     .ended = end_lines,
                                                     .type = "application/x-ndjson",
                                                     .as_lines = true};
    const struct exec_body *body = &reading->body;
    struct bf_request *request = reading->request;
    struct bf_stream_request asked = {.kind = BF_STREAM_EXEC,
                                      .command = body->command,
                                      .dir = body->dir,
                                      .user = body->user,
                                      .env = body->env,
                                      .timeout_seconds = body->timeout_seconds,
                                      .input = body->input != NULL,
                                      .input_sha256 = reading->input_digest.hex,
                                      .key = (char *)bf_request_header(request, "Idempotency-Key")};
    struct bf_box_call *call = bf_box_call_start(
        reading->api, request, bf_request_param(request, "box"),
        bf_record_json(&bf_stream_request_shape, &asked), body->stream ? &in_lines : &whole);
    call->input = reading->input;
    call->base64 = body->encoding == AS_BASE64;
    reading->input = (struct bf_buffer){0};
}

static void after_reading(void *context)
{
    BF_FREE struct exec_reading *reading = context;
    if (reading->failed || bf_request_is_gone(reading->request))
        bf_answer_done(reading->request, reading->failed ? &reading->err : NULL);
    else
        start_call(reading);
    bf_record_free(&exec_body_shape, &reading->body);
    bf_buffer_free(&reading->input);
}

void bf_box_exec(void *api, struct bf_request *request)
{
    struct exec_reading *reading = BF_NEW(struct exec_reading);
    *reading = (struct exec_reading){.api = api, .request = request};
    bf_work(reading->api->loop, read_on_pool, after_reading, reading);
}
