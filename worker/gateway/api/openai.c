/* OpenAI's two APIs, Chat Completions and Responses, and the servers that imitate them. */
#include "worker/gateway/api/dialect.h"

#include "base/text.h"

#include <stdio.h>
#include <string.h>

static void add_headers(struct bf_strings *headers, BF_UNUSED const char *url, const char *key)
{
    if (key != NULL)
        bf_strings_addf(headers, "Authorization: Bearer %s", key);
}

/* Both APIs count cached tokens within the input. */
static void read_usage(struct bf_reply_reader *reader, const struct bf_wire *reply,
                       const char *input_key, const char *output_key, const char *details_key)
{
    const char *tier = bf_wire_text(reply, "service_tier");
    if (tier != NULL)
        (void)snprintf(reader->bill.tier, sizeof reader->bill.tier, "%s", tier);
    const struct bf_wire *json = bf_wire_get(reply, "usage");
    if (json == NULL || json->type != BF_WIRE_OBJECT)
        return;
    const struct bf_wire *details = bf_wire_get(json, details_key);
    struct bf_usage usage = {
        .input = bf_token_count(json, input_key, -1),
        .output = bf_token_count(json, output_key, -1),
        .cached = bf_token_count(details, "cached_tokens",
                                 bf_token_count(json, "prompt_cache_hit_tokens", 0)),
        .cache_write = bf_token_count(details, "cache_write_tokens",
                                      bf_token_count(json, "cache_creation_input_tokens", 0)),
        .half_day_write =
            bf_token_count(bf_wire_get(details, "cache_write_tokens_details"), "ttl_12h_tokens", 0),
        /* LiteLLM's proxy passes Anthropic's count on. */
        .hour_write = bf_token_count(bf_wire_get(details, "cache_creation_token_details"),
                                     "ephemeral_1h_input_tokens", 0),
    };
    if (usage.input < 0 || usage.output < 0)
        return;
    /* Google and xAI count reasoning only in the total, and some servers their cached tokens. */
    int64_t untold = bf_token_count(json, "total_tokens", 0) - usage.input - usage.output;
    if (untold > 0 && untold == usage.cached + usage.cache_write)
        usage.input += untold;
    else if (untold > 0)
        usage.output += untold;
    if (usage.input < usage.cached + usage.cache_write)
        usage.input = usage.cached + usage.cache_write;
    reader->bill.answer = usage;
    bf_bill_read_terms(&reader->bill, json);
    reader->emit(reader, BF_REPLY_USAGE, json);
}

/* Writes an object's other members as they came, and leaves it open for this one's value. */
static void reopen_for(struct bf_buffer *out, const struct bf_wire *object, const char *key)
{
    bf_buffer_add_text(out, "{");
    const struct bf_wire *member;
    LL_FOREACH(object != NULL && object->type == BF_WIRE_OBJECT ? object->child : NULL, member) {
        if (bf_same(member->key, key))
            continue;
        bf_buffer_add(out, member->key_source, member->source_end - member->key_source);
        bf_buffer_add_text(out, ",");
    }
    bf_buffer_printf(out, "\"%s\":", key);
}

static void ask_for_chat_usage(const struct bf_wire *request, struct bf_buffer *out)
{
    const struct bf_wire *options = bf_wire_get(request, "stream_options");
    if (!bf_wire_has(request, "stream", BF_WIRE_TRUE) ||
        bf_wire_has(options, "include_usage", BF_WIRE_TRUE))
        return;
    reopen_for(out, request, "stream_options");
    reopen_for(out, options, "include_usage");
    bf_buffer_add_text(out, "true}}");
}

static void ask_for_chat_token_ids(const struct bf_wire *request, struct bf_buffer *out)
{
    bf_buffer_add_text(out, "{");
    const struct bf_wire *member;
    LL_FOREACH(request->child, member) {
        if (bf_same(member->key, "logprobs") || bf_same(member->key, "return_token_ids"))
            continue;
        bf_buffer_add(out, member->key_source, member->source_end - member->key_source);
        bf_buffer_add_text(out, ",");
    }
    bf_buffer_add_text(out, "\"logprobs\":true,\"return_token_ids\":true}");
}

/* DeepSeek and vLLM end a reply that they gave up as if it were whole, but for its reason. */
static void read_finish(struct bf_reply_reader *reader, const struct bf_wire *choice)
{
    const char *reason = bf_wire_text(choice, "finish_reason");
    if (bf_same(reason, "insufficient_system_resource") || bf_same(reason, "aborted") ||
        bf_same(reason, "abort")) {
        BF_FREE char *text = bf_format("{\"type\":\"api_error\",\"code\":503,\"message\":\"the "
                                       "provider aborted its reply (%s)\"}",
                                       reason);
        BF_WIRE *error = bf_wire_parse(text, strlen(text), &(struct bf_err){0});
        reader->emit(reader, BF_REPLY_ERROR, error);
    }
    if (reason != NULL && reason[0] != '\0')
        reader->emit(reader, BF_REPLY_END, choice);
}

/* A streamed call has its name in its first piece only. */
static void read_choices(struct bf_reply_reader *reader, const struct bf_wire *json,
                         const char *message_key)
{
    const struct bf_wire *choice, *call;
    LL_FOREACH(bf_wire_items(json, "choices"), choice) {
        LL_FOREACH(bf_wire_items(bf_wire_get(choice, message_key), "tool_calls"), call) {
            const struct bf_wire *function = bf_wire_get(call, "function");
            const char *name =
                bf_wire_text(function != NULL ? function : bf_wire_get(call, "custom"), "name");
            if (name != NULL && name[0] != '\0')
                reader->emit(reader, BF_REPLY_TOOL_CALL, call);
        }
        if (bf_wire_get(choice, "error") != NULL)
            reader->emit(reader, BF_REPLY_ERROR, bf_wire_get(choice, "error"));
        read_finish(reader, choice);
    }
    read_usage(reader, json, "prompt_tokens", "completion_tokens", "prompt_tokens_details");
}

static void read_chunk(struct bf_reply_reader *reader, const struct bf_wire *json)
{
    reader->emit(reader, BF_REPLY_PROGRESS, json);
    read_choices(reader, json, "delta");
}

static void read_completion(struct bf_reply_reader *reader, const struct bf_wire *json)
{
    read_choices(reader, json, "message");
}

const struct bf_dialect bf_chat_dialect = {
    .api = BF_API_CHAT,
    .paths = {{.path = "/chat/completions"}},
    .messages_key = "messages",
    .limit_key = "max_completion_tokens",
    .ask_for_usage = ask_for_chat_usage,
    .ask_for_token_ids = ask_for_chat_token_ids,
    .add_headers = add_headers,
    .read_stream_event = read_chunk,
    .read_whole_reply = read_completion,
    .gather = bf_gather_chat,
};

static bool read_item(struct bf_reply_reader *reader, const struct bf_wire *item)
{
    const char *type = bf_wire_text(item, "type");
    bool is_call = type != NULL && bf_ends_with(type, "_call");
    if (is_call)
        reader->emit(reader, BF_REPLY_TOOL_CALL, item);
    reader->emit(reader, BF_REPLY_BLOCK_END, item);
    return is_call;
}

/* A stream's last event repeats its items, and with some servers it alone has them. */
static void read_response(struct bf_reply_reader *reader, const struct bf_wire *response)
{
    const struct bf_wire *item;
    LL_FOREACH(reader->streamed_calls ? NULL : bf_wire_items(response, "output"), item)
        (void)read_item(reader, item);
    read_usage(reader, response, "input_tokens", "output_tokens", "input_tokens_details");
}

static void read_response_event(struct bf_reply_reader *reader, const struct bf_wire *json)
{
    const char *type = bf_wire_text(json, "type");
    if (bf_same(type, "response.created") || bf_same(type, "response.in_progress") ||
        bf_same(type, "response.queued"))
        return;
    reader->emit(reader, BF_REPLY_PROGRESS, json);
    if (bf_same(type, "response.output_item.done"))
        reader->streamed_calls |= read_item(reader, bf_wire_get(json, "item"));
    if (!bf_same(type, "response.completed") && !bf_same(type, "response.incomplete") &&
        !bf_same(type, "response.failed"))
        return;
    const struct bf_wire *response = bf_wire_get(json, "response");
    if (bf_wire_get(response, "error") != NULL)
        reader->emit(reader, BF_REPLY_ERROR, bf_wire_get(response, "error"));
    read_response(reader, response);
    reader->emit(reader, BF_REPLY_END, json);
}

const struct bf_dialect bf_responses_dialect = {
    .api = BF_API_RESPONSES,
    .paths = {{.path = "/responses"}, {.path = "/responses/compact"}},
    .messages_key = "input",
    .limit_key = "max_output_tokens",
    .add_headers = add_headers,
    .read_stream_event = read_response_event,
    .read_whole_reply = read_response,
    .gather = bf_gather_response,
};
