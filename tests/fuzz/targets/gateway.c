/* What passes the gateway: a box's requests, and a provider's replies. */
#include "fuzz.h"

#include "base/text.h"
#include "bench/model/scripted.h"
#include "worker/gateway/api/encoding.h"
#include "worker/gateway/api/reply.h"
#include "worker/gateway/api/request.h"
#include "worker/gateway/proxy/request.h"
#include "worker/gateway/session/allow.h"
#include "worker/gateway/session/recording.h"

#include <stdlib.h>
#include <string.h>

static struct bf_policy policy = {.model = "m"};

/* Resets the reply. */
static bool was_metered(struct bf_reply *reply)
{
    const struct bf_price price = {.input = 1, .output = 2, .cached = 0.1, .cache_write = 1.25};
    struct bf_usage usage = bf_bill_usage(&reply->reader.bill);
    assert(usage.input >= usage.cached + usage.cache_write);
    assert(bf_bill_cost(&reply->reader.bill, &price) >= 0);
    bool metered = reply->metered;
    bf_reply_reset(reply);
    return metered;
}

/* As an event stream and as a plain reply, of each API. */
static bool fuzz_events(const char *input, size_t length)
{
    bool metered = false;
    const struct bf_dialect *dialects[] = {&bf_chat_dialect, &bf_responses_dialect,
                                           &bf_anthropic_dialect};
    for (size_t i = 0; i < BF_COUNT(dialects); i++) {
        struct bf_said said = {0};
        struct bf_reply reply = {.dialect = dialects[i], .said = &said};
        for (const char *line = input, *end; line < input + length; line = end + 1) {
            end = line + strcspn(line, "\n");
            bf_reply_read_line(&reply, line, end - line);
        }
        metered |= was_metered(&reply);
        bf_reply_read_plain(&reply, input, length);
        metered |= was_metered(&reply);
    }
    return metered;
}

/* A body that the gateway has rewritten must pass as it is, and say the same. */
static bool fuzz_model_request(const char *input, size_t length)
{
    BF_BUFFER body = {0};
    bf_buffer_add(&body, input, length);
    struct bf_inspection first, second;
    struct bf_err err;
    if (bf_inspect_request(&bf_chat_dialect, &policy, &body, &first, &err) < 0)
        return false;
    int status = bf_inspect_request(&bf_chat_dialect, &policy, &body, &second, &err);
    assert(status == 0 && !second.usage_added && second.wants_stream == first.wants_stream);
    BF_AUTO(bf_recording_forget) struct bf_recording recording = {0};
    BF_JSON *line = cJSON_CreateObject();
    BF_BUFFER lines = {0};
    (void)bf_recording_add_request(&recording, line, &bf_chat_dialect, &body, &lines);
    return true;
}

static bool fuzz_encoding(const char *input, size_t length)
{
    enum { LIMIT = 1 << 16 };
    BF_BUFFER body = {0};
    bf_buffer_add(&body, input, length);
    enum bf_encoding encoding = input[0] == '\x1f' ? BF_ENCODING_GZIP : BF_ENCODING_ZSTD;
    size_t room = bf_encoding_room(encoding, &body, LIMIT);
    struct bf_err err;
    if (room > LIMIT || bf_encoding_expand(encoding, &body, LIMIT, &err) < 0)
        return false;
    assert(body.length <= room);
    return true;
}

/* A harness's request to the scripted model of `harness test`. */
static bool fuzz_scripted(const char *input, size_t length)
{
    struct bf_err err;
    BF_JSON *request = bf_json_parse(input, length, &err);
    if (request == NULL)
        return false;
    struct bf_scripted_facts facts = {0};
    struct bf_scripted_reply reply = bf_script_reply(request, &facts);
    assert(reply.text != NULL || reply.arguments != NULL);
    free(reply.text);
    cJSON_Delete(reply.arguments);
    return facts.tool[0] != '\0';
}

/* The proxy must look up the very host that it allowed. */
static bool fuzz_proxy_request(const char *input, size_t length)
{
    BF_STRINGS allow = {0};
    bf_strings_split(&allow, "*.example.test:443 one.test 192.0.2.0/24", " ");
    BF_BUFFER received = {0};
    bf_buffer_add(&received, input, length);
    BF_AUTO(bf_proxy_request_free) struct bf_proxy_request request = {0};
    struct bf_err err;
    if (bf_proxy_request_parse(&received, &request, &err) <= 0 ||
        !bf_allows_target(&allow, &request.target))
        return false;
    assert(request.target.port > 0 && request.target.port <= 65535);
    assert(bf_same(request.host, "one.test") ||
           (bf_ends_with(request.host, ".example.test") && request.target.port == 443) ||
           (bf_starts_with(request.host, "192.0.2.") &&
            request.host[strspn(request.host, "0123456789.")] == '\0'));
    return true;
}

const struct fuzz_target gateway_targets[] = {{"events", fuzz_events},
                                              {"model_request", fuzz_model_request},
                                              {"proxy_request", fuzz_proxy_request},
                                              {"encoding", fuzz_encoding},
                                              {"scripted", fuzz_scripted},
                                              {0}};
