#include "bench/web/log_relay.h"

#include "proto/frames.h"

#include <stdlib.h>

#define TYPE "application/octet-stream"

struct relay {
    uv_pipe_t stream;
    struct bf_request *request;
    struct bf_http_upgrade *upgrade; /* NULL once the stream is open */
    struct bf_buffer unread;
    bool paused;
    char chunk[BF_FRAME_CHUNK];
};

static void on_closed(uv_handle_t *stream)
{
    struct relay *relay = stream->data;
    bf_buffer_free(&relay->unread);
    free(relay);
}

static void finish(void *context)
{
    struct relay *relay = context;
    bf_http_upgrade_cancel(relay->upgrade);
    bf_answer_end(relay->request, true);
    uv_close((uv_handle_t *)&relay->stream, on_closed);
}

static void give_room(uv_handle_t *stream, BF_UNUSED size_t wanted, uv_buf_t *room)
{
    struct relay *relay = stream->data;
    *room = uv_buf_init(relay->chunk, sizeof relay->chunk);
}

static void on_bytes(uv_stream_t *stream, ssize_t length, const uv_buf_t *bytes)
{
    struct relay *relay = stream->data;
    bf_buffer_add(&relay->unread, bytes->base, length > 0 ? length : 0);
    struct bf_frame frame;
    long size = 0;
    bool ended = length < 0;
    while ((size = bf_frame_parse(relay->unread.data, relay->unread.length, &frame)) > 0) {
        if (frame.type == BF_FRAME_STDOUT || frame.type == BF_FRAME_STDERR)
            relay->paused |= !bf_answer_write(relay->request, frame.data, frame.length);
        else
            ended = true;
        bf_buffer_consume(&relay->unread, size);
    }
    if (ended || size < 0)
        finish(relay);
    else if (relay->paused)
        uv_read_stop(stream);
}

static void on_drained(void *context)
{
    struct relay *relay = context;
    if (relay->paused)
        uv_read_start((uv_stream_t *)&relay->stream, give_room, on_bytes);
    relay->paused = false;
}

static void on_upgraded(void *context, int fd, BF_UNUSED const struct bf_err *err)
{
    struct relay *relay = context;
    relay->upgrade = NULL;
    if (fd < 0 || uv_pipe_open(&relay->stream, fd) < 0 ||
        uv_read_start((uv_stream_t *)&relay->stream, give_room, on_bytes) < 0)
        finish(relay);
}

void bf_log_relay_start(uv_loop_t *loop, const struct bf_address *scheduler,
                        struct bf_request *request)
{
    BF_FREE char *job = bf_url_escape(bf_request_param(request, "job"));
    BF_FREE char *url = bf_format("%s/v1/jobs/%s/stream", scheduler->url, job);
    BF_JSON *wanted = cJSON_CreateObject();
    bf_json_set_text(wanted, "kind", "log");
    bf_json_set_text(wanted, "step", bf_request_param(request, "step"));

    struct relay *relay = BF_NEW(struct relay);
    relay->request = request;
    uv_pipe_init(loop, &relay->stream, false);
    relay->stream.data = relay;
    bf_answer_begin(request, 200, TYPE, on_drained, relay);
    bf_request_on_gone(request, finish, relay);
    const struct bf_http_request call = {
        .method = "POST", .url = url, .peer = scheduler->peer, .json = wanted, .context = relay};
    relay->upgrade = bf_http_upgrade_start(loop, &call, on_upgraded);
}
