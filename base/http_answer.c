/* The forms of an answer. */
#include "base/http_server_private.h"

#include "base/http_client.h"
#include "base/log.h"
#include "base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { PIECE_BYTES = 16 * 1024, HIGH_WATER_BYTES = 256 * 1024 };

void bf_answer_header(struct bf_request *request, const char *name, const char *value)
{
    for (const unsigned char *byte = (const unsigned char *)value; *byte != '\0'; byte++)
        if (*byte < ' ' || *byte == 0x7f)
            return;
    bf_strings_add(&request->answer_headers, name);
    bf_strings_add(&request->answer_headers, value);
}

static void set_response(struct bf_request *request, int status, const char *type,
                         struct MHD_Response *response)
{
    if (response == NULL || request->status != 0)
        abort(); /* out of memory, or answered twice */
    if (type != NULL)
        bf_answer_header(request, "Content-Type", type);
    char **pairs = request->answer_headers.items;
    for (size_t i = 0; i < request->answer_headers.count; i += 2)
        (void)MHD_add_response_header(response, pairs[i], pairs[i + 1]);
    request->status = status;
    request->response = response;
    bf_connection_wake(request->connection);
}

static void finish(struct bf_request *request)
{
    request->finished = true;
    bf_request_release(request);
}

void bf_answer_bytes(struct bf_request *request, int status, const char *type, const void *bytes,
                     size_t length)
{
    set_response(request, status, type,
                 MHD_create_response_from_buffer(length, (void *)bytes, MHD_RESPMEM_MUST_COPY));
    finish(request);
}

void bf_answer_json_text(struct bf_request *request, int status, char *text)
{
    set_response(request, status, "application/json",
                 MHD_create_response_from_buffer(strlen(text), text, MHD_RESPMEM_MUST_FREE));
    finish(request);
}

void bf_answer_json(struct bf_request *request, int status, const cJSON *json)
{
    bf_answer_json_text(request, status, bf_json_print(json));
}

char *bf_refusal_text(const char *code, const char *message)
{
    BF_JSON *json = cJSON_CreateObject();
    cJSON *error = bf_json_set(json, "error", cJSON_CreateObject());
    bf_json_set_text(error, "code", code);
    bf_json_set_text(error, "message", message);
    return bf_json_print(json);
}

void bf_answer_refusal(struct bf_request *request, int status, const char *code, const char *fmt,
                       ...)
{
    va_list args;
    va_start(args, fmt);
    BF_FREE char *message = bf_vformat(fmt, args);
    va_end(args);
    bf_log(status == 500 ? BF_ERROR : BF_DEBUG, "%s %s: %d: %s", request->method, request->path,
           status, message);
    bf_answer_json_text(request, status, bf_refusal_text(code, message));
}

void bf_answer_error(struct bf_request *request, const struct bf_err *err)
{
    static const struct {
        int code;
        int status;
        const char *name;
    } kinds[] = {{BF_EINPUT, 400, "bad_request"},
                 {BF_EDENIED, 403, "forbidden"},
                 {BF_EMISSING, 404, "not_found"},
                 {BF_ECONFLICT, 409, "conflict"},
                 {BF_EGONE, 410, "gone"},
                 {BF_ELIMIT, 413, "too_large"},
                 {BF_EUNREACHABLE, 503, "unavailable"},
                 {ENOSPC, 507, "disk_full"},
                 {EDQUOT, 507, "disk_full"}};
    for (size_t i = 0; i < BF_COUNT(kinds); i++) {
        if (kinds[i].code == err->code) {
            bf_answer_refusal(request, kinds[i].status, kinds[i].name, "%s", err->msg);
            return;
        }
    }
    bf_answer_refusal(request, 500, "internal", "%s", err->msg);
}

void bf_answer_done(void *request, const struct bf_err *err)
{
    if (err != NULL)
        bf_answer_error(request, err);
    else
        bf_answer_bytes(request, 200, "application/json", "{}", 2);
}

/* Where "Range: bytes=N-" starts. A server may pass over other ranges, and this one does. */
static int64_t range_start(const struct bf_request *request)
{
    const char *range = bf_request_header(request, "Range");
    if (range == NULL || !bf_starts_with(range, "bytes="))
        return 0;
    char *end = NULL;
    int64_t start = strtoll(range + strlen("bytes="), &end, 10);
    return start > 0 && bf_same(end, "-") ? start : 0;
}

void bf_answer_file(struct bf_request *request, const char *type, int fd)
{
    struct stat file = {0};
    (void)fstat(fd, &file);
    int64_t size = file.st_size;
    int64_t start = range_start(request);
    if (start > 0 && start >= size) {
        (void)close(fd);
        bf_answer_refusal(request, 416, "bad_range", "there are only %" PRId64 " bytes", size);
        return;
    }
    if (start > 0) {
        BF_FREE char *range =
            bf_format("bytes %" PRId64 "-%" PRId64 "/%" PRId64, start, size - 1, size);
        bf_answer_header(request, "Content-Range", range);
    }
    set_response(
        request, start > 0 ? 206 : 200, type,
        MHD_create_response_from_fd_at_offset64((uint64_t)(size - start), fd, (uint64_t)start));
    finish(request);
}

static ssize_t give_piece(void *context, BF_UNUSED uint64_t position, char *into, size_t room)
{
    struct bf_request *request = context;
    if (request->outgoing.length == 0 && request->wants_drain && !request->finished) {
        request->wants_drain = false;
        if (request->on_drained != NULL)
            request->on_drained(request->answer_context);
    }
    size_t waiting = request->outgoing.length - request->outgoing_sent;
    if (waiting == 0 && request->finished)
        return request->cut ? MHD_CONTENT_READER_END_WITH_ERROR : MHD_CONTENT_READER_END_OF_STREAM;
    if (waiting == 0)
        return bf_connection_suspend(request->connection) ? 0 : MHD_CONTENT_READER_END_WITH_ERROR;
    size_t length = waiting < room ? waiting : room;
    memcpy(into, request->outgoing.data + request->outgoing_sent, length);
    request->outgoing_sent += length;
    if (request->outgoing_sent >= request->outgoing.length / 2) {
        bf_buffer_consume(&request->outgoing, request->outgoing_sent);
        request->outgoing_sent = 0;
    }
    return (ssize_t)length;
}

void bf_answer_begin(struct bf_request *request, int status, const char *type, bf_callback *drained,
                     void *context)
{
    request->on_drained = drained;
    request->answer_context = context;
    set_response(request, status, type,
                 MHD_create_response_from_callback(MHD_SIZE_UNKNOWN, PIECE_BYTES, give_piece,
                                                   request, NULL));
}

bool bf_answer_write(struct bf_request *request, const void *bytes, size_t length)
{
    if (request->connection == NULL)
        return true;
    bf_buffer_add(&request->outgoing, bytes, length);
    bf_connection_wake(request->connection);
    if (request->outgoing.length - request->outgoing_sent < HIGH_WATER_BYTES)
        return true;
    request->wants_drain = true;
    return false;
}

void bf_answer_end(struct bf_request *request, bool whole)
{
    request->cut = !whole;
    bf_connection_wake(request->connection);
    finish(request);
}

/* libmicrohttpd closes its own descriptor, and leaves the socket to our copy. */
static void hand_socket_over(void *context, BF_UNUSED struct MHD_Connection *mhd,
                             BF_UNUSED void *state, BF_UNUSED const char *early,
                             BF_UNUSED size_t early_length, MHD_socket fd,
                             struct MHD_UpgradeResponseHandle *handle)
{
    struct bf_request *request = context;
    int copy = fcntl(fd, F_DUPFD_CLOEXEC, 3);
    /* MHD turns Nagle's algorithm back on, which delays a stream's small frames by 40 ms. */
    (void)setsockopt(copy, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    request->connection->upgraded = true;
    (void)MHD_upgrade_action(handle, MHD_UPGRADE_ACTION_CLOSE);
    bf_upgraded *upgraded = request->on_upgraded;
    request->on_upgraded = NULL;
    upgraded(request->answer_context, copy);
}

void bf_answer_upgrade(struct bf_request *request, bf_upgraded *upgraded, void *context)
{
    if (request->connection == NULL) {
        finish(request);
        upgraded(context, -1);
        return;
    }
    request->on_upgraded = upgraded;
    request->answer_context = context;
    bf_answer_header(request, "Upgrade", BF_STREAM_PROTOCOL);
    set_response(request, 101, NULL, MHD_create_response_for_upgrade(hand_socket_over, request));
    finish(request);
}
