/* When requests are sent, and what their replies mean. One request always waits at the scheduler
 * for orders. News goes in another, which makes the scheduler answer the first; but nothing follows
 * a request with reports until it is answered, so that no refusal is overtaken. */
#include "base/log.h"
#include "base/units.h"
#include "worker/sync/state.h"

#include <utlist.h>

enum { FIRST_RETRY_MS = 50, LONGEST_RETRY_MS = 2000, MAX_CALLS = 3, LEAVING_SECONDS = 5 };
#define FIRST_POLL_SECONDS 15.0

struct bf_sync_call {
    struct bf_uplink *uplink;
    struct bf_http_call *http;
    int64_t number;
    int64_t needs;
    bool inventory;
    bool answered_at_once;
    struct bf_sync_call *prev, *next;
};

static void cancel_calls(struct bf_uplink *uplink)
{
    while (uplink->calls != NULL) {
        BF_FREE struct bf_sync_call *call = uplink->calls;
        bf_http_cancel(call->http);
        DL_DELETE(uplink->calls, call);
    }
}

/* A scheduler that refuses a worker which it once took may be put right, and boxes are running. */
static bool is_final(const struct bf_uplink *uplink, const struct bf_err *err)
{
    return !uplink->ever_joined && bf_runners_count(uplink->parts.runners) == 0 &&
           (err->code == BF_EDENIED || err->code == BF_EINPUT || err->code == BF_EMISSING);
}

static void fail(struct bf_uplink *uplink, const struct bf_err *err)
{
    const char *scheduler = uplink->parts.host->config->scheduler;
    if (is_final(uplink, err)) {
        struct bf_err why = *err;
        bf_err_wrap(&why, "join the scheduler at %s", scheduler);
        uplink->parts.rejected(uplink->parts.context, &why);
    } else if (uplink->failures == 0 || err->code != uplink->failure_code) {
        bf_log(BF_WARNING, "no sync with %s: %s; retrying", scheduler, err->msg);
    }
    uplink->failure_code = err->code;
    int doublings = uplink->failures < 8 ? uplink->failures : 8;
    uint64_t delay = (uint64_t)FIRST_RETRY_MS << doublings;
    uplink->failures++;
    bf_timer_start(uplink->retry, delay < LONGEST_RETRY_MS ? delay : LONGEST_RETRY_MS);
}

static void take_reply(struct bf_uplink *uplink, const struct bf_sync_call *call,
                       const struct bf_sync_reply *reply)
{
    if (reply->poll_seconds > 0)
        uplink->poll_seconds = reply->poll_seconds;
    if (reply->send_inventory) {
        cancel_calls(uplink);
        uplink->link = reply->link;
        uplink->last_order = 0;
        uplink->owes_inventory = true;
        return;
    }
    if (call->inventory || uplink->failures > 0)
        bf_log(BF_INFO, "joined the scheduler at %s, which is version %s",
               uplink->parts.host->config->scheduler, reply->version);
    uplink->failures = 0;
    uplink->ever_joined = true;
    uplink->owes_inventory &= !call->inventory;
    if (call->needs > uplink->needs_acknowledged || call->inventory)
        uplink->needs_acknowledged = call->needs;
    bf_uplink_forget_holdings(uplink, call->number);
    if (call->answered_at_once)
        bf_runners_acknowledge(uplink->parts.runners, call->number);
    bf_uplink_obey(uplink, reply);
}

static int read_reply(const struct bf_http_reply *answer, struct bf_sync_reply *reply,
                      struct bf_err *err)
{
    if (bf_http_check(answer, err) < 0 ||
        bf_record_parse(&bf_sync_reply_shape, bf_buffer_text(&answer->body), reply, err) < 0)
        return -1;
    if (reply->protocol == BF_SYNC_PROTOCOL)
        return 0;
    bf_err_set(err, BF_EINPUT,
               "it speaks protocol %lld and this worker %d: use one version of boxfleet",
               (long long)reply->protocol, BF_SYNC_PROTOCOL);
    bf_record_free(&bf_sync_reply_shape, reply);
    return -1;
}

static void answered(void *context, struct bf_http_reply *answer, const struct bf_err *failure)
{
    BF_FREE struct bf_sync_call *call = context;
    struct bf_uplink *uplink = call->uplink;
    DL_DELETE(uplink->calls, call);
    if (uplink->left != NULL) {
        uplink->left(uplink->parts.context);
        return;
    }
    struct bf_sync_reply reply;
    struct bf_err err;
    if (failure != NULL || read_reply(answer, &reply, &err) < 0) {
        if (call->number == uplink->number)
            fail(uplink, failure != NULL ? failure : &err);
    } else {
        take_reply(uplink, call, &reply);
        bf_record_free(&bf_sync_reply_shape, &reply);
    }
    bf_uplink_poke(uplink);
}

static void send_request(struct bf_uplink *uplink)
{
    const struct bf_address *scheduler = &uplink->parts.host->scheduler;
    struct bf_sync_request request;
    bf_uplink_fill_request(uplink, &request);
    struct bf_sync_call *call = BF_NEW(struct bf_sync_call);
    *call = (struct bf_sync_call){
        .uplink = uplink,
        .number = request.number,
        .needs = uplink->needs_sent,
        .inventory = request.inventory,
        .answered_at_once = request.inventory || request.report_count > 0 || request.link == 0,
    };
    DL_APPEND(uplink->calls, call);

    BF_JSON *body = bf_record_json(&bf_sync_request_shape, &request);
    bf_record_free(&bf_sync_request_shape, &request);
    BF_FREE char *url = bf_format("%s" BF_SYNC_PATH, scheduler->url);
    struct bf_http_request post = {.method = "POST",
                                   .url = url,
                                   .peer = scheduler->peer,
                                   .json = body,
                                   .silence_seconds = 2 * uplink->poll_seconds,
                                   .timeout_seconds = uplink->left != NULL ? LEAVING_SECONDS : 0,
                                   .max_reply = BF_GIB,
                                   .done = answered,
                                   .context = call};
    call->http = bf_http_start(uplink->http, &post);
}

void bf_uplink_poke(struct bf_uplink *uplink)
{
    if (uplink->left != NULL || bf_timer_running(uplink->retry) ||
        bf_runners_accepting(uplink->parts.runners))
        return;
    const struct bf_sync_call *newest = uplink->calls != NULL ? uplink->calls->prev : NULL;
    size_t count = 0;
    for (const struct bf_sync_call *each = uplink->calls; each != NULL; each = each->next)
        count++;
    bool one_waits = newest != NULL && newest->number == uplink->number;
    if (!one_waits) {
        /* The scheduler should have answered the older ones by now. */
        if (count >= MAX_CALLS)
            cancel_calls(uplink);
        send_request(uplink);
    } else if (!newest->answered_at_once && count < MAX_CALLS && bf_uplink_has_news(uplink)) {
        send_request(uplink);
    }
}

static void retry(void *context)
{
    bf_uplink_poke(context);
}

struct bf_uplink *bf_uplink_new(const struct bf_uplink_setup *setup)
{
    const struct bf_worker_host *host = setup->host;
    struct bf_uplink *uplink = BF_NEW(struct bf_uplink);
    uplink->parts = *setup;
    uplink->http = bf_http_new(host->loop);
    uplink->retry = bf_timer_new(host->loop, retry, uplink);
    uplink->poll_seconds = FIRST_POLL_SECONDS;
    if (host->config->lifetime_seconds > 0)
        uplink->ends_at = bf_monotonic_ms() + (int64_t)(host->config->lifetime_seconds * 1000);
    bf_uplink_poke(uplink);
    return uplink;
}

void bf_uplink_free(struct bf_uplink *uplink)
{
    if (uplink == NULL)
        return;
    cancel_calls(uplink);
    bf_uplink_cancel_dials(uplink);
    bf_uplink_forget_holdings(uplink, INT64_MAX);
    bf_timer_free(uplink->retry);
    bf_http_free(uplink->http);
    free(uplink);
}

void bf_uplink_drain(struct bf_uplink *uplink)
{
    uplink->draining = true;
    bf_uplink_poke(uplink);
}

void bf_uplink_leave(struct bf_uplink *uplink, bf_callback *left)
{
    uplink->left = left;
    cancel_calls(uplink);
    if (uplink->ever_joined && uplink->failures == 0)
        send_request(uplink);
    else
        left(uplink->parts.context);
}
