/* The provider's side of an exchange: its tries, its reply, and who is to blame for an error. */
#include "worker/gateway/exchange.h"

#include "base/text.h"
#include "base/units.h"
#include "worker/gateway/blame.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define MAX_UNSENT_BYTES ((size_t)(16 * BF_MIB)) /* a plain reply, or one event */
#define MAX_ERROR_BYTES ((size_t)BF_MIB)
#define SILENCE_SECONDS 1200 /* a plain reply is silent for as long as the model thinks */
#define TRIES_BETWEEN_CHECKS 6
/* Shorter keys are the stand-ins of local servers, and may be words that a reply rightly holds. */
#define SHORTEST_KEY_IN_ERRORS 6
#define SHORTEST_KEY_IN_REPLIES 16

#define GREETING "[{\"role\":\"user\",\"content\":\"Say OK.\"}]"

/* A request that any well provider takes: its path, and its body after the model. */
static const char *const checks[BF_API_COUNT][2] = {
    {"/chat/completions", "\"messages\":" GREETING ",\"max_completion_tokens\":16"},
    {"/responses", "\"input\":" GREETING ",\"max_output_tokens\":16"},
    {"/messages", "\"messages\":" GREETING ",\"max_tokens\":16"},
};

static const char *key_of(const struct bf_exchange *exchange)
{
    const char *name = exchange->port->route.key_secret;
    return name != NULL ? bf_json_text(exchange->port->session->secrets, name) : NULL;
}

/* Servers quote keys in their errors. */
static void hide_key(const struct bf_exchange *exchange, char *text, size_t length, size_t shortest)
{
    const char *key = key_of(exchange);
    size_t size = key != NULL ? strlen(key) : 0;
    if (size < shortest || length == 0)
        return;
    for (char *at = text; (at = memmem(at, text + length - at, key, size)) != NULL; at += size)
        memset(at, '*', size);
}

static bool is_good(int status)
{
    return status >= 200 && status <= 299;
}

/* Ends a try in the ledger. `worked` is whether the provider may charge for it. */
static void book(struct bf_exchange *exchange, bool worked)
{
    struct bf_session *session = exchange->port->session;
    const struct bf_route *route = &exchange->port->route;
    const struct bf_reading *reading = &exchange->reading;
    worked = reading->metered || (worked && !exchange->path->free);
    exchange->call = NULL;
    bf_ledger_end(&session->ledger, &route->price, exchange->estimate, worked ? reading : NULL);
    if (!worked)
        return;
    exchange->tool_calls += reading->tool_calls;
    exchange->unmetered |= !reading->metered;
    if (reading->metered) {
        exchange->usage.input += reading->usage.input;
        exchange->usage.cached += reading->usage.cached;
        exchange->usage.cache_write += reading->usage.cache_write;
        exchange->usage.output += reading->usage.output;
        exchange->cost_usd += bf_usage_cost(&reading->usage, &route->price);
    }
    session->wants_grant |= route->cost_meter != NULL;
    bf_session_changed(session);
}

void bf_upstream_cancel(struct bf_exchange *exchange)
{
    if (exchange->call == NULL)
        return;
    bf_http_cancel(exchange->call);
    book(exchange, exchange->turn.state == BF_TURN_SERVED);
}

static void box_drained(void *context)
{
    struct bf_exchange *exchange = context;
    if (exchange->call != NULL)
        bf_http_resume(exchange->call);
}

static void send_to_box(struct bf_exchange *exchange, const char *bytes, size_t length)
{
    if (exchange->port->route.keep_bodies && exchange->kept_reply.length < MAX_UNSENT_BYTES)
        bf_buffer_add(&exchange->kept_reply, bytes, length);
    if (length == 0 || exchange->request == NULL ||
        bf_answer_write(exchange->request, bytes, length) || exchange->call == NULL)
        return;
    exchange->stalled = true;
    bf_http_pause(exchange->call);
}

/* Reads and passes on the first `length` unsent bytes, which are whole lines. A harness that did
 * not ask for usage may not expect its event. */
static void pass_lines(struct bf_exchange *exchange, size_t length)
{
    char *run = exchange->unsent.data, *end = run + length;
    hide_key(exchange, run, length, SHORTEST_KEY_IN_REPLIES);
    for (char *line = run, *next; line < end; line = next) {
        char *newline = memchr(line, '\n', end - line);
        next = newline != NULL ? newline + 1 : end;
        if (bf_reading_line(&exchange->reading, line, next - line) &&
            exchange->inspection.usage_added) {
            send_to_box(exchange, run, line - run);
            run = next;
        }
    }
    send_to_box(exchange, run, end - run);
    bf_buffer_consume(&exchange->unsent, length);
}

/* From here on there is no other try. */
static void begin_answer(struct bf_exchange *exchange)
{
    exchange->answering = true;
    bf_turn_served(&exchange->turn);
    bf_replace(&exchange->port->session->ledger.broken_stream, NULL);
    bf_answer_begin(exchange->request, exchange->status, exchange->content_type, box_drained,
                    exchange);
    if (!exchange->port->route.keep_bodies)
        bf_buffer_free(&exchange->body);
}

static void on_headers(void *context, const struct bf_http_reply *reply)
{
    struct bf_exchange *exchange = context;
    const char *type = bf_http_header(reply, "content-type");
    exchange->status = reply->status;
    if (exchange->checking)
        return;
    bf_replace(&exchange->content_type, type);
    /* Some servers label a stream as plain text, and some answer a stream's request in one piece.
     */
    type = type != NULL ? type : "";
    exchange->is_stream = strcasestr(type, "event-stream") != NULL ||
                          (exchange->inspection.wants_stream && strcasestr(type, "json") == NULL &&
                           strcasestr(type, "html") == NULL);
}

static void on_data(void *context, const char *bytes, size_t length)
{
    struct bf_exchange *exchange = context;
    if (exchange->unsent.length + length > MAX_UNSENT_BYTES) {
        bf_exchange_finish(exchange, "cut", "the reply, or one event of it, is longer than 16 MiB");
        return;
    }
    bf_buffer_add(&exchange->unsent, bytes, length);
    const char *newline = exchange->is_stream ? memrchr(bytes, '\n', length) : NULL;
    if (newline == NULL)
        return;
    if (!exchange->answering)
        begin_answer(exchange);
    pass_lines(exchange, exchange->unsent.length - (size_t)(bytes + length - newline - 1));
}

static char *describe(const struct bf_exchange *exchange, int status, const cJSON *error)
{
    char *text = bf_format("%.*s answered %d: %.500s", (int)strcspn(exchange->url, "?"),
                           exchange->url, status, bf_error_message(error));
    hide_key(exchange, text, strlen(text), SHORTEST_KEY_IN_ERRORS);
    return text;
}

/* The box gets no answer: its attempt is over, and nothing that it did with one would count. */
static void stop_run(struct bf_exchange *exchange, const char *evidence)
{
    bf_session_stop(exchange->port->session, BF_FAULT_PROVIDER_REFUSED, "%s", evidence);
    bf_turn_leave(&exchange->turn);
}

static void end_stream(struct bf_exchange *exchange, const struct bf_err *err)
{
    struct bf_session *session = exchange->port->session;
    const cJSON *error = exchange->reading.error;
    /* Any two of its three signs make a stream whole. */
    bool whole = exchange->reading.ended + exchange->reading.metered + (err == NULL) >= 2;
    if (exchange->request != NULL)
        bf_answer_end(BF_TAKE(exchange->request), whole || err == NULL);
    if (whole && error == NULL) {
        bf_exchange_finish(exchange, "ok", exchange->unmetered ? "the reply had no usage" : NULL);
        return;
    }

    int status = bf_error_status(error);
    enum bf_blame blame = error != NULL ? bf_blame(status, error) : BF_BLAME_TROUBLE;
    BF_FREE char *evidence = error != NULL ? describe(exchange, status, error)
                                           : bf_format("the provider broke off its stream: %s",
                                                       err != NULL ? err->msg : "it has no end");
    if (blame == BF_BLAME_ACCOUNT)
        stop_run(exchange, evidence);
    if (blame == BF_BLAME_TROUBLE && !exchange->stalled && exchange->linger == NULL)
        bf_replace(&session->ledger.broken_stream, evidence);
    bf_exchange_finish(exchange, blame == BF_BLAME_TROUBLE ? "broken" : "rejected", evidence);
}

static void pass_refusal(struct bf_exchange *exchange)
{
    BF_JSON *error = bf_error_in_body(&exchange->refusal);
    BF_FREE char *detail = describe(exchange, exchange->refusal_status, error);
    bf_replace(&exchange->port->session->ledger.broken_stream, NULL);
    exchange->port->session->troubled_since = 0;
    bf_exchange_answer(exchange, exchange->refusal_status, &exchange->refusal);
    bf_exchange_finish(exchange, "rejected", detail);
}

/* A request can cause a 500, so that counts against the provider only once a check has failed. */
static void try_again(struct bf_exchange *exchange, int status, const struct bf_http_reply *reply,
                      const char *evidence)
{
    bool doubtful = status == 500 && !exchange->checking;
    if (!doubtful)
        bf_replace(&exchange->trouble, evidence);
    exchange->checking = doubtful && (exchange->turn.failures + 1) % TRIES_BETWEEN_CHECKS == 0;
    bf_turn_failed(&exchange->turn, status == 429, bf_retry_after_ms(reply, bf_wall_ms()),
                   evidence);
}

/* The provider serves a plain request. An error that may have been passing gets one more try. */
static void check_passed(struct bf_exchange *exchange)
{
    bf_turn_served(&exchange->turn);
    bf_replace(&exchange->trouble, NULL);
    exchange->checking = false;
    exchange->provider_is_well = true;
    if (exchange->refusal_status == 500)
        bf_turn_ask(&exchange->turn);
    else
        pass_refusal(exchange);
}

static enum bf_blame blame_request(const struct bf_exchange *exchange, int status,
                                   const cJSON *error)
{
    enum bf_blame blame = bf_blame(status, error);
    /* Until the model has spoken, the requests are the harness's, and no agent has shaped them. */
    if (blame == BF_BLAME_ACCESS && exchange->port->session->ledger.metered > 0)
        blame = BF_BLAME_UNCLEAR;
    if (status == 500 && blame == BF_BLAME_TROUBLE && exchange->provider_is_well)
        blame = BF_BLAME_REQUEST;
    if (exchange->path->free && status != 429)
        blame = BF_BLAME_REQUEST; /* many servers lack these paths, and harnesses do without */
    return blame;
}

/* Takes the body. */
static void handle_error(struct bf_exchange *exchange, int status, struct bf_buffer *body,
                         const struct bf_http_reply *reply)
{
    hide_key(exchange, body->data, body->length, SHORTEST_KEY_IN_ERRORS);
    BF_JSON *error = bf_error_in_body(body);
    BF_FREE char *evidence = describe(exchange, status, error);
    /* OpenRouter's answer while the credit is only set aside for other requests under way. */
    if (status == 402 && bf_retry_after_ms(reply, bf_wall_ms()) > 0)
        status = 429;
    bool checking = exchange->checking;
    enum bf_blame blame =
        checking ? bf_blame(status, error) : blame_request(exchange, status, error);
    if (!checking) {
        bf_buffer_free(&exchange->refusal);
        exchange->refusal = *body;
        exchange->refusal_status = status;
        *body = (struct bf_buffer){0};
    }

    if (blame == BF_BLAME_TROUBLE) {
        try_again(exchange, status, reply, evidence);
    } else if (blame == BF_BLAME_REQUEST && checking) {
        check_passed(exchange);
    } else if (blame == BF_BLAME_REQUEST) {
        pass_refusal(exchange);
    } else if (blame == BF_BLAME_UNCLEAR && !checking) {
        exchange->checking = true;
        bf_turn_ask(&exchange->turn);
    } else {
        stop_run(exchange, evidence);
    }
}

static void pass_plain(struct bf_exchange *exchange)
{
    bf_turn_served(&exchange->turn);
    bf_replace(&exchange->port->session->ledger.broken_stream, NULL);
    hide_key(exchange, exchange->unsent.data, exchange->unsent.length, SHORTEST_KEY_IN_REPLIES);
    bf_exchange_answer(exchange, exchange->status, &exchange->unsent);
    bf_exchange_finish(exchange, "ok", exchange->unmetered ? "the reply had no usage" : NULL);
}

static void on_done(void *context, struct bf_http_reply *reply, const struct bf_err *err)
{
    struct bf_exchange *exchange = context;
    struct bf_reading *reading = &exchange->reading;
    bool good = is_good(reply->status);
    exchange->call = NULL;
    if (exchange->answering && exchange->unsent.length > 0)
        pass_lines(exchange, exchange->unsent.length);
    else if (!exchange->answering && good && err == NULL)
        bf_reading_plain(reading, bf_buffer_text(&exchange->unsent), exchange->unsent.length);
    book(exchange, good && (exchange->answering || reading->error == NULL));

    if (exchange->answering) {
        end_stream(exchange, err);
    } else if (err != NULL && err->code == BF_EINPUT) {
        stop_run(exchange, err->msg); /* the URL or the certificate, which no wait would mend */
    } else if (!good && reply->status != 0) {
        handle_error(exchange, reply->status, &reply->body, reply);
    } else if (err != NULL || !reading->ended) {
        try_again(exchange, 0, reply, err != NULL ? err->msg : "the provider's reply is not JSON");
    } else if (reading->error != NULL) {
        handle_error(exchange, bf_error_status(reading->error), &exchange->unsent, reply);
    } else if (exchange->checking) {
        check_passed(exchange);
    } else {
        pass_plain(exchange);
    }
}

static void add_own_headers(const struct bf_exchange *exchange, struct bf_strings *headers)
{
    const char *key = key_of(exchange);
    bool anthropic = exchange->path->api == BF_API_ANTHROPIC;
    bf_strings_add(headers, "Content-Type: application/json");
    if (anthropic &&
        (exchange->checking || bf_request_header(exchange->request, "anthropic-version") == NULL))
        bf_strings_add(headers, "anthropic-version: 2023-06-01");
    if (key != NULL && anthropic)
        bf_strings_addf(headers, "x-api-key: %s", key);
    /* Most other servers of Anthropic's API want a bearer, which to Anthropic means a login. */
    if (key != NULL && !bf_starts_with(exchange->url, "https://api.anthropic.com/"))
        bf_strings_addf(headers, "Authorization: Bearer %s", key);
}

static void call_provider(struct bf_exchange *exchange, const char *url, struct bf_strings *headers,
                          const struct bf_buffer *body)
{
    struct bf_session *session = exchange->port->session;
    add_own_headers(exchange, headers);
    exchange->estimate =
        bf_ledger_begin(&session->ledger, &exchange->port->route.price, body->length);
    bf_session_save(session);
    struct bf_http_request request = {.method = "POST",
                                      .url = url,
                                      .peer = bf_session_peer(session, url),
                                      .headers = (const char *const *)headers->items,
                                      .body = body->data,
                                      .body_length = body->length,
                                      .max_reply = MAX_ERROR_BYTES,
                                      .silence_seconds = SILENCE_SECONDS,
                                      .on_headers = on_headers,
                                      .on_data = on_data,
                                      .done = on_done,
                                      .context = exchange};
    exchange->call = bf_http_start(session->gateway->http, &request);
}

static void begin_check(struct bf_exchange *exchange)
{
    enum bf_api api = exchange->path->api;
    BF_FREE char *url = bf_format(
        "%s%s", bf_json_text(exchange->port->route.upstreams, bf_api_names[api]), checks[api][0]);
    BF_JSON *model = cJSON_CreateString(exchange->model);
    BF_FREE char *quoted = bf_json_print(model);
    BF_BUFFER body = {0};
    bf_buffer_printf(&body, "{\"model\":%s,%s}", quoted, checks[api][1]);
    BF_STRINGS headers = {0};
    call_provider(exchange, url, &headers, &body);
}

static void begin_try(struct bf_turn *turn)
{
    struct bf_exchange *exchange = BF_OWNER(turn, struct bf_exchange, turn);
    bf_reading_reset(&exchange->reading);
    bf_buffer_free(&exchange->unsent);
    exchange->is_stream = false;
    if (exchange->checking) {
        begin_check(exchange);
        return;
    }
    exchange->tries++;
    if (exchange->inspection.effort[0] != '\0')
        bf_replace(&exchange->port->session->ledger.traffic.effort, exchange->inspection.effort);
    BF_STRINGS headers = {0};
    bf_strings_extend(&headers, &exchange->headers);
    call_provider(exchange, exchange->url, &headers, &exchange->body);
}

void bf_upstream_start(struct bf_exchange *exchange)
{
    exchange->reading.api = exchange->path->api;
    exchange->turn =
        (struct bf_turn){.port = exchange->port, .url = exchange->url, .begin = begin_try};
    bf_turn_ask(&exchange->turn);
}
