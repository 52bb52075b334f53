/* What follows a try that failed: another try, an error for the harness, or the end of the attempt.
 *
 * A provider's fault earns the agent a second try, and an agent can write requests of its own. So
 * an error that a request could have caused counts against the provider only once a check, which is
 * a plain request of ours, has failed too. */
#include "worker/gateway/model/call.h"

#include "base/text.h"
#include "base/units.h"

#include <string.h>

/* A busy provider may serve small requests and fail large ones, and a sick one fails at random. So
 * the request is blamed only if it fails on both sides of this many checks of full size. Those cost
 * money, and wait until it has failed for a share of the patience. */
#define FULL_CHECKS 2
#define PATIENCE_SHARE 4
#define LONGEST_RATE_LIMIT_MS 3600000 /* a longer wait is for a daily limit of the account */
#define MAX_BROKEN_STREAMS 12         /* in a row; some harnesses would ask again without end */

static char *describe(const struct bf_model_call *call, const struct bf_api_error *error)
{
    char *text = bf_format("%s%.*s answered %d: %.500s",
                           call->port->route.judge_secret != NULL ? "the verifier's judge at " : "",
                           (int)strcspn(call->url, "?"), call->url, error->status, error->message);
    bf_call_hide_key(call, text, strlen(text), true);
    return text;
}

/* The box gets no answer: its attempt is over, and nothing that it did with one would count. */
static void stop_arm(struct bf_model_call *call, const char *evidence)
{
    call->port->totals->traffic.refused_with = call->refusal.status;
    bf_session_stop(call->port->session, BF_FAULT_PROVIDER_REFUSED, "%s", evidence);
    bf_ticket_leave(&call->ticket);
}

/* Takes the body. */
static void keep_refusal(struct bf_model_call *call, int status, struct bf_buffer *body)
{
    bf_buffer_free(&call->refusal_body);
    call->refusal = bf_api_error_in_body(status, body);
    call->refusal_body = *body;
    *body = (struct bf_buffer){0};
}

static void pass_refusal(struct bf_model_call *call)
{
    int status = call->status = call->refusal.status;
    call->port->totals->traffic.refused_with = status;
    BF_FREE char *detail = describe(call, &call->refusal);
    /* A check is too plain to show whose doing a 400 is: the harness's, or the server's. */
    bool model_works = call->checks_passed > 0 && bf_same(bf_check_model(call), call->policy.model);
    call->own_fault =
        status == 413 || call->refusal.about_content || (model_works && status != 400);
    bf_replace(&call->port->totals->broken_stream, NULL);
    call->port->session->troubled_since = 0;
    bf_call_send(call, call->refusal_body.data, call->refusal_body.length);
    bf_call_end_answer(call, true);
    bf_call_finish(call, "rejected", detail);
}

static void wait_for_provider(struct bf_model_call *call, enum bf_failure failure, int64_t wait_ms,
                              const char *evidence)
{
    call->providers_fault = true;
    call->ticket.on_agents_time = false;
    call->check = BF_CHECK_NONE;
    if (failure != BF_FAILED_BUSY)
        call->checks_passed = 0;
    bf_ticket_failed(&call->ticket, failure, wait_ms, evidence);
}

static enum bf_failure how_down(const struct bf_model_call *call, const struct bf_http_reply *reply)
{
    return !reply->sent || bf_check_shows_outage(call) ? BF_FAILED_DOWN : BF_FAILED_CHOSEN;
}

static void doubt_request(struct bf_model_call *call, int64_t wait_ms, const char *evidence)
{
    int64_t now = bf_monotonic_ms();
    if (call->checks_passed > FULL_CHECKS) {
        pass_refusal(call);
        return;
    }
    /* Its processes run on while it waits, so a box may not stop its clock this way twice. */
    int64_t share = bf_ticket_patience(&call->ticket) / PATIENCE_SHARE;
    call->ticket.on_agents_time = call->port->session->provoked_ms >= share;
    /* Most errors pass, so the first is simply tried again. */
    if (call->doubted_since == 0)
        call->doubted_since = now;
    else if (call->checks_passed == 0)
        call->check = BF_CHECK_SMALL;
    else if (now - call->doubted_since >= share)
        call->check = BF_CHECK_FULL;
    bf_ticket_failed(&call->ticket, call->checks_passed > 0 ? BF_FAILED_ALONE : BF_FAILED_UNCHECKED,
                     wait_ms, evidence);
}

static void try_again(struct bf_model_call *call, int status, const struct bf_http_reply *reply,
                      const char *evidence)
{
    int64_t wait_ms = bf_retry_after_ms(reply, bf_wall_ms());
    if (status == 429 && wait_ms > LONGEST_RATE_LIMIT_MS) {
        BF_FREE char *words = bf_format("%s (the provider asks to retry after %s)", evidence,
                                        bf_show_duration((double)wait_ms / 1000).text);
        stop_arm(call, words);
    } else if (status == 429 || call->check != BF_CHECK_NONE || !reply->sent) {
        wait_for_provider(call, status == 429 ? BF_FAILED_BUSY : how_down(call, reply), wait_ms,
                          evidence);
    } else {
        doubt_request(call, wait_ms, evidence);
    }
}

void bf_retry_check_passed(struct bf_model_call *call)
{
    bool was_refused = call->check == BF_CHECK_REFUSAL;
    call->check = BF_CHECK_NONE;
    call->checks_passed++;
    bf_ticket_answered(&call->ticket);
    if (was_refused)
        pass_refusal(call);
    else
        bf_ticket_ask(&call->ticket);
}

static enum bf_blame blame_request(const struct bf_model_call *call)
{
    if (call->path->free && call->refusal.status != 429)
        return BF_BLAME_REQUEST; /* many servers lack these paths, and harnesses do without */
    enum bf_blame blame = call->refusal.blame;
    /* Until the model has spoken, the requests are the harness's, and no agent has shaped them.
     * An agent may have shaped any request to a judge. */
    const struct bf_traffic *traffic = &call->port->totals->traffic;
    bool has_spoken =
        traffic->served + traffic->tool_calls > 0 || call->port->route.judge_secret != NULL;
    /* "Budget exceeded" reads like "size exceeded", and only a check tells them apart. */
    bool in_doubt =
        blame == BF_BLAME_ACCESS ||
        (blame == BF_BLAME_ACCOUNT && !bf_same(bf_check_model(call), call->policy.model)) ||
        (blame == BF_BLAME_REQUEST && call->refusal.status == 400 && call->refusal.by_loose_words);
    return in_doubt && has_spoken ? BF_BLAME_UNCLEAR : blame;
}

/* A server that finds fault with a check has accepted the key and the model. But it may do so
 * before it tries a model that is down, so only a 500, which bad requests often cause, is then
 * blamed. */
static void check_refused(struct bf_model_call *call, const struct bf_api_error *error,
                          const struct bf_http_reply *reply, const char *evidence)
{
    enum bf_blame blame = error->blame;
    bool about_access = call->check == BF_CHECK_REFUSAL;
    /* OpenAI's answer when a model has spent the check's few tokens on reasoning. */
    bool model_ran = strstr(error->message, "output limit was reached") != NULL;
    /* Nothing in a check is too long or unsafe, so such words are not about the request either. */
    if (about_access && error->about_content && !model_ran)
        call->refusal.about_content = false;
    if (blame == BF_BLAME_TROUBLE) {
        try_again(call, error->status, reply, evidence);
    } else if (blame == BF_BLAME_REQUEST &&
               (about_access || model_ran || call->refusal.status == 500)) {
        bf_retry_check_passed(call);
    } else if (blame != BF_BLAME_REQUEST && bf_check_was_steered(call, error)) {
        call->check = BF_CHECK_NONE;
        bf_ticket_answered(&call->ticket);
        pass_refusal(call);
    } else if (about_access || blame == BF_BLAME_ACCOUNT || blame == BF_BLAME_ACCESS) {
        stop_arm(call, evidence);
    } else {
        BF_FREE char *refusal = describe(call, &call->refusal);
        wait_for_provider(call, how_down(call, reply), 0, refusal);
    }
}

void bf_retry_error(struct bf_model_call *call, int status, struct bf_buffer *body,
                    const struct bf_http_reply *reply)
{
    bf_call_hide_key(call, body->data, body->length, true);
    struct bf_api_error error = bf_api_error_in_body(status, body);
    BF_FREE char *evidence = describe(call, &error);
    /* OpenRouter's answer while the credit is only set aside for other requests under way. */
    if (status == 402 && bf_retry_after_ms(reply, bf_wall_ms()) > 0)
        error = bf_api_error_in_body(429, body);
    if (call->check != BF_CHECK_NONE) {
        check_refused(call, &error, reply, evidence);
        return;
    }

    keep_refusal(call, error.status, body);
    enum bf_blame blame = blame_request(call);
    if (blame == BF_BLAME_TROUBLE) {
        try_again(call, error.status, reply, evidence);
    } else if (blame == BF_BLAME_REQUEST) {
        pass_refusal(call);
    } else if (blame == BF_BLAME_UNCLEAR) {
        call->check = BF_CHECK_REFUSAL;
        bf_ticket_ask(&call->ticket);
    } else {
        stop_arm(call, evidence);
    }
}

static void write_error_body(struct bf_model_call *call, const char *json, struct bf_buffer *body)
{
    bf_buffer_printf(body, "{\"type\":\"error\",\"error\":%s}", json);
    bf_replace(&call->content_type, NULL);
}

void bf_retry_inner_error(struct bf_model_call *call, const struct bf_http_reply *reply)
{
    BF_BUFFER body = {0};
    write_error_body(call, call->reply.error_json, &body);
    bf_retry_error(call, call->reply.error.status, &body, reply);
}

void bf_retry_no_reply(struct bf_model_call *call, const struct bf_http_reply *reply,
                       const struct bf_err *err)
{
    if (err != NULL && err->code == BF_EINPUT) {
        stop_arm(call, err->msg); /* the URL or the certificate, which no wait would mend */
        return;
    }
    const char *evidence = err != NULL ? err->msg : "the provider's reply is empty, or is not JSON";
    if (call->check == BF_CHECK_NONE) {
        BF_JSON *message = cJSON_CreateString(evidence);
        BF_FREE char *quoted = bf_json_print(message);
        BF_FREE char *error =
            bf_format("{\"type\":\"api_error\",\"code\":502,\"message\":%s}", quoted);
        BF_BUFFER body = {0};
        write_error_body(call, error, &body);
        keep_refusal(call, 502, &body);
    }
    try_again(call, 0, reply, evidence);
}

void bf_retry_broken_stream(struct bf_model_call *call, const struct bf_err *err)
{
    const struct bf_api_error *error = call->reply.error_json != NULL ? &call->reply.error : NULL;
    enum bf_blame blame = error != NULL ? error->blame : BF_BLAME_TROUBLE;
    BF_FREE char *evidence = error != NULL
                                 ? describe(call, error)
                                 : bf_format("the provider's stream was cut off: %s",
                                             err != NULL ? err->msg : "the final event is missing");
    if (blame == BF_BLAME_ACCOUNT)
        stop_arm(call, evidence);
    struct bf_session *session = call->port->session;
    bool box_broke_it = call->stalled || (call->linger != NULL && error == NULL);
    call->own_fault = blame == BF_BLAME_TROUBLE ? box_broke_it : error->about_content;
    if (blame == BF_BLAME_TROUBLE && !box_broke_it) {
        if (bf_port_earns_retry(call->port))
            bf_replace(&call->port->totals->broken_stream, evidence);
        if (++session->broken_streams >= MAX_BROKEN_STREAMS)
            bf_port_give_up(call->port, "%d streams in a row failed: %s", session->broken_streams,
                            evidence);
    }
    bf_call_finish(call, blame == BF_BLAME_TROUBLE ? "broken" : "rejected", evidence);
}
