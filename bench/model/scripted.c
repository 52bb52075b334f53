#include "bench/model/scripted.h"

#include "base/http_server.h"
#include "base/socket.h"
#include "base/text.h"
#include "base/units.h"

#include <stdlib.h>

struct bf_scripted_model {
    uv_loop_t loop;
    uv_thread_t thread;
    uv_async_t stop;
    struct bf_server *server;
    struct bf_scripted_facts facts;
};

/* A reply in pieces that are JSON already. It has a text, or else a call. */
struct reply_pieces {
    int number;
    char *text;
    char *tool, *arguments, *quoted_arguments;
};

/* Writes the whole reply, or the events of its stream. */
typedef void reply_writer(const struct reply_pieces *reply, bool streams, struct bf_buffer *out);

static void write_chat(const struct reply_pieces *reply, bool streams, struct bf_buffer *out)
{
    static const char usage[] =
        "{\"prompt_tokens\":100,\"completion_tokens\":10,\"total_tokens\":110}";
    BF_FREE char *message =
        reply->text != NULL
            ? bf_format("{\"role\":\"assistant\",\"content\":%s}", reply->text)
            : bf_format("{\"role\":\"assistant\",\"content\":null,\"tool_calls\":[{\"index\":0,"
                        "\"id\":\"call_%d\",\"type\":\"function\",\"function\":{\"name\":%s,"
                        "\"arguments\":%s}}]}",
                        reply->number, reply->tool, reply->quoted_arguments);
    BF_FREE char *head = bf_format(
        "\"id\":\"chat-%d\",\"object\":\"chat.completion%s\",\"created\":1,\"model\":\"scripted\"",
        reply->number, streams ? ".chunk" : "");
    const char *reason = reply->text != NULL ? "stop" : "tool_calls";
    if (streams)
        bf_buffer_printf(
            out,
            "data: {%s,\"choices\":[{\"index\":0,\"delta\":%s}]}\n\n"
            "data: {%s,\"choices\":[{\"index\":0,\"delta\":{},\"finish_reason\":\"%s\"}]}\n\n"
            "data: {%s,\"choices\":[],\"usage\":%s}\n\ndata: [DONE]\n\n",
            head, message, head, reason, head, usage);
    else
        bf_buffer_printf(
            out,
            "{%s,\"choices\":[{\"index\":0,\"message\":%s,\"finish_reason\":\"%s\"}],\"usage\":%s}",
            head, message, reason, usage);
}

static void add_event(struct bf_buffer *out, const char *type, const char *fmt, ...) BF_PRINTF(3);

static void add_event(struct bf_buffer *out, const char *type, const char *fmt, ...)
{
    va_list args;
    va_start(args, fmt);
    BF_FREE char *members = bf_vformat(fmt, args);
    va_end(args);
    bf_buffer_printf(out, "event: %s\ndata: {\"type\":\"%s\",%s}\n\n", type, type, members);
}

static void write_response(const struct reply_pieces *reply, bool streams, struct bf_buffer *out)
{
    BF_FREE char *kind =
        reply->text != NULL
            ? bf_format("\"message\",\"role\":\"assistant\",\"content\":[{\"type\":\"output_text\","
                        "\"text\":%s,\"annotations\":[]}]",
                        reply->text)
            : bf_format("\"function_call\",\"call_id\":\"call_%d\",\"name\":%s,\"arguments\":%s",
                        reply->number, reply->tool, reply->quoted_arguments);
    BF_FREE char *item =
        bf_format("{\"id\":\"item_%d\",\"status\":\"completed\",\"type\":%s}", reply->number, kind);
    BF_FREE char *head = bf_format(
        "\"id\":\"resp_%d\",\"object\":\"response\",\"created_at\":1,\"model\":\"scripted\"",
        reply->number);
    BF_FREE char *whole = bf_format(
        "{%s,\"status\":\"completed\",\"output\":[%s],\"usage\":{\"input_tokens\":100,"
        "\"output_tokens\":10,\"total_tokens\":110,\"input_tokens_details\":{\"cached_tokens\":0},"
        "\"output_tokens_details\":{\"reasoning_tokens\":0}}}",
        head, item);
    if (!streams) {
        bf_buffer_add_text(out, whole);
        return;
    }
    add_event(out, "response.created", "\"response\":{%s,\"status\":\"in_progress\"}", head);
    add_event(out, "response.output_item.done", "\"output_index\":0,\"item\":%s", item);
    add_event(out, "response.completed", "\"response\":%s", whole);
}

static void write_message(const struct reply_pieces *reply, bool streams, struct bf_buffer *out)
{
    bool is_text = reply->text != NULL;
    BF_FREE char *head =
        bf_format("\"id\":\"msg_%d\",\"type\":\"message\",\"role\":\"assistant\","
                  "\"model\":\"scripted\",\"usage\":{\"input_tokens\":100,\"output_tokens\":10}",
                  reply->number);
    BF_FREE char *block =
        is_text ? bf_format("{\"type\":\"text\",\"text\":%s}", streams ? "\"\"" : reply->text)
                : bf_format("{\"type\":\"tool_use\",\"id\":\"toolu_%d\",\"name\":%s,\"input\":%s}",
                            reply->number, reply->tool, streams ? "{}" : reply->arguments);
    BF_FREE char *stop = bf_format("\"stop_reason\":\"%s\",\"stop_sequence\":null",
                                   is_text ? "end_turn" : "tool_use");
    if (!streams) {
        bf_buffer_printf(out, "{%s,\"content\":[%s],%s}", head, block, stop);
        return;
    }
    add_event(out, "message_start", "\"message\":{%s,\"content\":[]}", head);
    add_event(out, "content_block_start", "\"index\":0,\"content_block\":%s", block);
    add_event(out, "content_block_delta", "\"index\":0,\"delta\":{\"type\":%s:%s}",
              is_text ? "\"text_delta\",\"text\"" : "\"input_json_delta\",\"partial_json\"",
              is_text ? reply->text : reply->quoted_arguments);
    add_event(out, "content_block_stop", "\"index\":0");
    add_event(out, "message_delta", "\"delta\":{%s},\"usage\":{\"output_tokens\":10}", stop);
    bf_buffer_add_text(out, "event: message_stop\ndata: {\"type\":\"message_stop\"}\n\n");
}

static char *quoted(const char *text)
{
    BF_JSON *json = text != NULL ? cJSON_CreateString(text) : NULL;
    return json != NULL ? bf_json_print(json) : NULL;
}

static void answer(struct bf_scripted_model *model, struct bf_request *request, reply_writer *write)
{
    struct bf_err err;
    BF_JSON *body = bf_request_json(request, &err);
    if (body == NULL) {
        bf_answer_error(request, &err);
        return;
    }
    struct bf_scripted_reply reply = bf_script_reply(body, &model->facts);
    BF_FREE char *arguments = reply.arguments != NULL ? bf_json_print(reply.arguments) : NULL;
    BF_FREE char *text = quoted(reply.text);
    BF_FREE char *tool = quoted(model->facts.tool);
    BF_FREE char *quoted_arguments = quoted(arguments);
    bool streams = bf_json_flag(body, "stream");
    BF_BUFFER out = {0};
    write(&(struct reply_pieces){model->facts.requests, text, tool, arguments, quoted_arguments},
          streams, &out);
    bf_answer_bytes(request, 200, streams ? "text/event-stream" : "application/json", out.data,
                    out.length);
    free(reply.text);
    cJSON_Delete(reply.arguments);
}

static void handle(void *model, struct bf_request *request)
{
    const char *path = bf_request_path(request);
    answer(model, request,
           bf_ends_with(path, "/messages")    ? write_message
           : bf_ends_with(path, "/responses") ? write_response
                                              : write_chat);
}

static const struct bf_endpoint endpoints[] = {
    {.method = "POST", .path = "/v1/chat/completions", .handle = handle, .max_body = 32 * BF_MIB},
    {.method = "POST", .path = "/v1/responses", .handle = handle, .max_body = 32 * BF_MIB},
    {.method = "POST", .path = "/v1/messages", .handle = handle, .max_body = 32 * BF_MIB},
    {0},
};

static void serve(void *loop)
{
    uv_run(loop, UV_RUN_DEFAULT);
}

static void on_stop(uv_async_t *stop)
{
    bf_server_free(BF_OWNER(stop, struct bf_scripted_model, stop)->server);
    uv_close((uv_handle_t *)stop, NULL);
}

struct bf_scripted_model *bf_scripted_start(int *port, struct bf_err *err)
{
    struct bf_bound bound;
    BF_CLOSE int listener = bf_listen_tcp("127.0.0.1:0", &bound, err);
    if (listener < 0)
        return NULL;
    BF_FREE struct bf_scripted_model *model = BF_NEW(struct bf_scripted_model);
    uv_loop_init(&model->loop);
    model->server = bf_server_new(&model->loop, &(struct bf_server_options){.patient = true}, err);
    if (model->server == NULL)
        return NULL;
    bf_server_add(model->server, endpoints, model);
    bf_server_listen(model->server, listener, NULL, NULL);
    listener = -1;
    uv_async_init(&model->loop, &model->stop, on_stop);
    if (uv_thread_create(&model->thread, serve, &model->loop) < 0) {
        bf_err_set(err, BF_EFAILED, "cannot start a thread for the scripted model");
        return NULL;
    }
    *port = bound.port;
    return BF_TAKE(model);
}

struct bf_scripted_facts bf_scripted_stop(struct bf_scripted_model *model)
{
    uv_async_send(&model->stop);
    uv_thread_join(&model->thread);
    uv_loop_close(&model->loop);
    struct bf_scripted_facts facts = model->facts;
    free(model);
    return facts;
}
