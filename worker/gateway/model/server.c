/* The box's side of a model route: which requests are taken, and what follows if it leaves. */
#include "worker/gateway/model/call.h"

#include "base/text.h"
#include "base/units.h"

#include <inttypes.h>

#define DEFAULT_MAX_REQUESTS 2000
#define MAX_BODY_BYTES ((size_t)(32 * BF_MIB))
#define MAX_SESSION_BYTES ((size_t)(64 * BF_MIB)) /* in all of a box's bodies at once */
#define MAX_INLINE_BYTES ((size_t)(2 * BF_MIB))   /* a longer body is inspected on the pool */
#define MAX_CALLS 64
#define LINGER_MS 5000 /* for the usage of a stream that the box has left */

/* Harnesses try most statuses again, and a 400 only once. */
static void refuse(struct bf_model_call *call, int status, const char *message)
{
    call->status = status;
    if (call->request != NULL)
        bf_answer_api_error(BF_TAKE(call->request), status, message);
    bf_call_finish(call, "refused", message);
}

static void stop_lingering(void *context)
{
    struct bf_model_call *call = context;
    bf_call_finish(call, call->reply.ended ? "ok" : "abandoned", NULL);
}

static void box_left(void *context)
{
    struct bf_model_call *call = context;
    bf_call_hang_up(call);
    if (call->in_pool)
        return; /* it still counts against the box's limits */
    const char *evidence = call->finished ? NULL : bf_served_given_up(call);
    if (call->streaming && !call->finished) {
        call->linger = bf_timer_new(call->port->session->gateway->loop, stop_lingering, call);
        bf_timer_start(call->linger, LINGER_MS);
        bf_http_resume(call->http);
        return;
    }
    bf_call_finish(call, "abandoned", evidence);
}

static void inspect(void *context)
{
    struct bf_model_call *call = context;
    if (bf_encoding_expand(call->encoding, &call->body, MAX_BODY_BYTES, &call->objection) < 0)
        return;
    call->encoding = BF_ENCODING_PLAIN;
    if (bf_inspect_request(call->reply.dialect, &call->policy, &call->body, &call->inspection,
                           &call->objection) == 0)
        call->objection.code = 0;
}

static void inspected(void *context)
{
    struct bf_model_call *call = context;
    call->in_pool = false;
    if (call->port == NULL)
        bf_call_free(call);
    else if (call->objection.code == BF_ELIMIT && call->encoding != BF_ENCODING_PLAIN)
        refuse(call, 413, call->objection.msg);
    else if (call->objection.code != 0)
        refuse(call, 400, call->objection.msg);
    else if (call->request == NULL)
        bf_call_finish(call, "abandoned", NULL);
    else
        bf_upstream_start(call);
}

/* Counts more of its body against the limits, or refuses it. */
static bool take_room(struct bf_model_call *call, size_t length)
{
    struct bf_session *session = call->port->session;
    if (call->body_bytes + length > MAX_BODY_BYTES) {
        refuse(call, 413, "the request is longer than 32 MiB");
        return false;
    }
    if (session->body_bytes + length > MAX_SESSION_BYTES) {
        refuse(call, 429, "this box has more than 64 MiB of requests in flight");
        return false;
    }
    call->body_bytes += length;
    session->body_bytes += length;
    return true;
}

static void body_ended(void *context)
{
    struct bf_model_call *call = context;
    size_t expanded = bf_encoding_room(call->encoding, &call->body, MAX_BODY_BYTES);
    if (expanded > call->body_bytes && !take_room(call, expanded - call->body_bytes))
        return;
    if (call->body_bytes > MAX_INLINE_BYTES) {
        call->in_pool = true;
        bf_work(call->port->session->gateway->loop, inspect, inspected, call);
        return;
    }
    inspect(call);
    inspected(call);
}

static void body_data(void *context, const char *bytes, size_t length)
{
    struct bf_model_call *call = context;
    if (take_room(call, length))
        bf_buffer_add(&call->body, bytes, length);
}

static const char *upstream_for(const struct bf_model_call *call)
{
    if (call->path == NULL || !bf_same(bf_request_method(call->request), "POST"))
        return NULL;
    return bf_json_text(call->port->route.upstreams, bf_api_names[call->reply.dialect->api]);
}

/* A request past a cap gets no answer: an error would set the harness retrying or giving up, and
 * its step is about to end. */
static bool count_request(struct bf_model_call *call)
{
    struct bf_session *session = call->port->session;
    int64_t cap = call->port->route.max_requests;
    cap = cap > 0 ? cap : DEFAULT_MAX_REQUESTS;
    if (call->port->totals->traffic.requests >= cap)
        bf_session_stop(session, BF_FAULT_NONE, "it had made %" PRId64 " model requests, its cap",
                        cap);
    if (session->stop_detail != NULL)
        return false;
    call->number = ++call->port->totals->traffic.requests;
    call->port->totals->unanswered++;
    return true;
}

static void handle(BF_UNUSED void *context, struct bf_request *request)
{
    struct bf_port *port = bf_request_origin(request);
    if (port == NULL) {
        bf_answer_api_error(request, 400, "the route is closed");
        return;
    }
    bool is_judge = port->route.judge_secret != NULL;
    if (is_judge && !bf_judge_admits(port, request)) {
        /* After a worker's restart, the verifier is to try again until the secrets are back. */
        bf_answer_api_error(request, port->session->has_secrets ? 401 : 503,
                            "only the verifier may call its judge, with the key in its variable");
        return;
    }
    struct bf_model_call *call = BF_NEW(struct bf_model_call);
    call->port = port;
    call->request = request;
    call->started = bf_monotonic_ms();
    call->target = bf_format("%.200s", bf_request_path(request));
    if (is_judge) {
        bf_judge_read_path(call);
    } else {
        call->path = bf_api_path_find(bf_request_path(request), &call->reply.dialect);
        call->policy.model = bf_strdup(port->route.model);
    }
    DL_APPEND(port->session->calls, call);
    bf_request_on_gone(request, box_left, call);
    if (!count_request(call))
        return;

    struct bf_model_call *other;
    size_t count;
    DL_COUNT(port->session->calls, other, count);
    call->encoding = bf_encoding_named(bf_request_header(request, "content-encoding"));
    if (upstream_for(call) == NULL) {
        refuse(call, 404, "this box may only POST to the API that its harness names");
    } else if (count > MAX_CALLS) {
        refuse(call, 429, "this box has too many requests in flight");
    } else if (call->encoding == BF_ENCODING_UNKNOWN) {
        refuse(call, 400, "a request's body must be plain, or compressed with gzip or zstd");
    } else if (bf_headers_take(request, &port->route.allow_betas, &call->headers,
                               &call->objection) < 0) {
        refuse(call, 400, call->objection.msg);
    } else {
        call->is_beta = bf_same(bf_request_query(request, "beta"), "true");
        call->ticket = (struct bf_ticket){.port = port, .api = call->reply.dialect->api};
        bf_upstream_aim(call);
        if (!call->path->free)
            call->policy.sampling = cJSON_Duplicate(port->route.sampling, true);
        call->policy.token_ids = port->route.token_ids;
        bf_strings_extend(&call->policy.types, &port->route.allow_types);
        bf_request_receive(request, body_data, body_ended, call);
    }
}

static const struct bf_endpoint endpoints[] = {
    {.method = "*", .path = "{path...}", .handle = handle, .max_body = INT64_MAX, .streams = true},
    {0},
};

static void cut(struct bf_port *port)
{
    struct bf_session *session = port->session;
    struct bf_model_call *call, *next;
    DL_FOREACH_SAFE(session->calls, call, next) {
        bool whole = call->reply.ended;
        if (call->port == port)
            bf_call_finish(call, whole ? "ok" : "cut", whole ? NULL : session->stop_detail);
    }
    session->gave_up_hold = false;
}

const struct bf_route_service bf_model_service = {.endpoints = endpoints, .cut = cut};
