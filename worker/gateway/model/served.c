/* Whether a box's model answered it, which is a condition of judging what the box did. The totals
 * say what happened; what that means for a trial is for bench/run/outcome.c. */
#include "worker/gateway/model/call.h"

#include "base/text.h"
#include "base/units.h"

#define NOTABLE_WAIT_MS 1000 /* a box that leaves sooner did not leave for the wait */
#define NOTABLE_SILENCE_MS 5000
#define EXIT_MS 5000 /* from a harness's last reply to its exit */

/* A harness that has done its work leaves its side requests behind. */
static bool is_side_request(const struct bf_model_call *call)
{
    const struct bf_session *session = call->port->session;
    const struct bf_model_call *other;
    DL_FOREACH(session->calls, other)
        if (other != call && other->ticket.state == BF_TICKET_SERVED)
            return true;
    return session->served_at > call->started && bf_monotonic_ms() - session->served_at < EXIT_MS;
}

/* It keeps failing while the provider serves checks, or there has been no time for one. */
static bool is_suspect(const struct bf_model_call *call)
{
    return call->doubted_since != 0 && !call->providers_fault &&
           (call->checks_passed > 0 || bf_monotonic_ms() - call->started < NOTABLE_SILENCE_MS);
}

static char *describe_wait(const struct bf_model_call *call)
{
    const char *words = call->ticket.waited_for;
    return bf_format("the harness gave up after %s, having waited for %s%s",
                     bf_show_duration((double)(bf_monotonic_ms() - call->started) / 1000).text,
                     words != NULL ? "the provider: " : "the run's request limit or the scheduler",
                     words != NULL ? words : "");
}

const char *bf_served_given_up(struct bf_model_call *call)
{
    struct bf_totals *totals = call->port->totals;
    if (call->url == NULL || call->in_pool || call->reply.ended || is_side_request(call) ||
        is_suspect(call))
        return NULL;
    if (bf_ticket_waited_ms(&call->ticket) >= NOTABLE_WAIT_MS) {
        BF_FREE char *evidence = describe_wait(call);
        bf_replace(bf_port_earns_retry(call->port) ? &totals->broken_stream
                                                   : &totals->traffic.unserved,
                   evidence);
        return totals->broken_stream;
    }
    /* An agent can ask for a slow reply, so silence earns no second try, but it is no `fail`. */
    int64_t silence_ms = bf_monotonic_ms() - call->started;
    if (call->http != NULL && !call->streaming && silence_ms >= NOTABLE_SILENCE_MS &&
        call->port->session->stop_detail == NULL && totals->traffic.unserved == NULL)
        totals->traffic.unserved = bf_format("%s had sent no answer after %s", call->url,
                                             bf_show_duration((double)silence_ms / 1000).text);
    return NULL;
}

static void note_served(const struct bf_model_call *call)
{
    struct bf_session *session = call->port->session;
    struct bf_traffic *traffic = &call->port->totals->traffic;
    traffic->served++;
    if (call->port->route.judge_secret != NULL)
        bf_judge_note_served(call);
    session->served_at = bf_monotonic_ms();
    session->broken_streams = 0;
    session->tools_served |= call->inspection.offers_tools;
    bf_replace(&traffic->unserved, NULL);
    traffic->unserved_had_tools = false;
    if (session->tools_served)
        bf_replace(&traffic->tools_rejected, NULL);
}

/* The gateway or the provider said no, or the provider broke off. */
static void note_failed(const struct bf_model_call *call, const char *evidence, bool own_fault)
{
    struct bf_traffic *traffic = &call->port->totals->traffic;
    /* An agent has shaped all but a harness's first request, and each that a judge is sent. */
    bool by_agent = call->port->route.judge_secret != NULL ? call->tries > 0 : traffic->served > 0;
    bf_replace(&traffic->unserved, own_fault && by_agent ? NULL : evidence);
    traffic->unserved_had_tools =
        traffic->unserved != NULL && (traffic->unserved_had_tools || call->inspection.offers_tools);
}

/* It was left or cut off. Words that the provider has said are worth more than that. */
static void note_unanswered(const struct bf_model_call *call, const char *detail)
{
    struct bf_traffic *traffic = &call->port->totals->traffic;
    const char *words = call->ticket.waited_for;
    bool in_trouble = call->ticket.failures > 0 && !is_suspect(call) && !is_side_request(call);
    if (traffic->unserved == NULL && (traffic->served == 0 || in_trouble))
        bf_replace(&traffic->unserved, words != NULL    ? words
                                       : detail != NULL ? detail
                                                        : "the agent ended before an answer came");
}

void bf_served_note(const struct bf_model_call *call, const char *outcome, const char *detail)
{
    struct bf_session *session = call->port->session;
    struct bf_traffic *traffic = &call->port->totals->traffic;
    bool refused = bf_same(outcome, "refused"), rejected = bf_same(outcome, "rejected");
    BF_FREE char *refusal =
        refused ? bf_format("the gateway refused a request to %s: %s", call->target, detail) : NULL;
    /* A newer harness may send what we do not know, and that is no agent's doing. */
    bool is_unknown = refused && call->objection.code == BF_EMISSING;
    if ((call->url == NULL && !is_unknown) || call->path->free) {
        /* Harnesses probe for paths, and count tokens, and do without either. A verifier that
         * asks for a path, such as embeddings, needs it; and a count may be all that it needs. */
        bool is_judge = call->port->route.judge_secret != NULL;
        bool lacks = is_judge ? refused || (traffic->served == 0 && !bf_same(outcome, "ok"))
                              : traffic->served == 0;
        const char *counted = !is_judge        ? "the harness only counted tokens"
                              : detail != NULL ? detail
                                               : "it got no answer";
        if (lacks && traffic->unserved == NULL)
            bf_replace(&traffic->unserved, refused ? refusal : counted);
    } else if (refused) {
        note_failed(call, refusal, !is_unknown);
    } else if (rejected || bf_same(outcome, "broken")) {
        note_failed(call, detail, call->own_fault);
        if (rejected && call->inspection.offers_tools && !session->tools_served)
            bf_replace(&traffic->tools_rejected, detail);
    } else if (call->streaming && call->reply.error_json != NULL) {
        note_failed(call, call->reply.error.message, call->reply.error.about_content);
    } else if (bf_same(outcome, "ok") || (call->streaming && call->reply.begun)) {
        note_served(call);
    } else {
        note_unanswered(call, detail);
    }
    if (call->checks_passed > 0 && !bf_same(outcome, "ok"))
        session->provoked_ms += bf_ticket_waited_ms(&call->ticket);
}
