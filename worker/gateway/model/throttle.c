#include "worker/gateway/model/throttle.h"

#include "base/hash.h"
#include "base/log.h"
#include "base/text.h"
#include "base/units.h"

#include <stdlib.h>
#include <sys/param.h>

#define NEVER INT64_MAX
#define FIRST_BACKOFF_MS 500
#define MAX_BACKOFF_MS 30000
#define FIRST_GAP_MS 50
#define MAX_GAP_MS 2000

/* How long a session waits out trouble. One that never answered is more likely a wrong address. */
#define PATIENCE_VARIABLE "BOXFLEET_WORKER_PATIENCE"
#define BUSY_PATIENCE_MS (30 * 60000)
#define DOWN_PATIENCE_MS (10 * 60000)
#define UNSEEN_PATIENCE_MS 60000

/* A request that gets 429 more often than this, while others are served, waits by itself. */
#define SHARED_RATE_LIMITS 2

/* One model at one endpoint under one key, as all of this host's boxes find it. */
struct bf_upstream {
    char *name;          /* hashed, so that no key outlasts its group here */
    int64_t answered_at; /* 0 for never */
    char *evidence;      /* of the failure that holds it */
    bool is_down;        /* it has failed a check or a connection since it last answered */
    int failures;        /* rounds of them since the last good reply */
    int64_t failed_at;   /* when the last round began */
    int64_t hold_until;  /* by trouble */
    int64_t gap_ms;      /* between starts; doubles with each round, and fades with good replies */
    int64_t next_start;  /* by that gap */
    struct bf_strings known_models;
    struct bf_upstream *next;
};

static struct bf_throttle *throttle_of(const struct bf_ticket *ticket)
{
    return ticket->port->session->gateway->throttle;
}

static struct bf_host_share *share_of(const struct bf_ticket *ticket, const char *meter)
{
    return bf_share_get(&throttle_of(ticket)->shares, ticket->port->session->group, meter);
}

static bool is_wait(enum bf_ticket_state state)
{
    return state == BF_TICKET_WAITING || state == BF_TICKET_RETRYING;
}

int64_t bf_ticket_waited_ms(const struct bf_ticket *ticket)
{
    return ticket->waited_ms + (is_wait(ticket->state) ? bf_monotonic_ms() - ticket->since : 0);
}

static void move(struct bf_ticket *ticket, enum bf_ticket_state state)
{
    if (ticket->state == state)
        return;
    ticket->waited_ms = bf_ticket_waited_ms(ticket);
    ticket->keeps_clock = ticket->on_agents_time && is_wait(state);
    ticket->state = state;
    ticket->since = bf_monotonic_ms();
    bf_session_changed(ticket->port->session);
}

const char *bf_ticket_endpoint(const struct bf_ticket *ticket)
{
    return bf_json_text(ticket->port->route.upstreams, bf_api_names[ticket->api]);
}

static struct bf_upstream *upstream_of(const struct bf_ticket *ticket)
{
    const char *endpoint = bf_ticket_endpoint(ticket);
    struct bf_throttle *throttle = throttle_of(ticket);
    const char *parts[] = {endpoint, bf_port_key(ticket->port), ticket->port->route.model,
                           bf_session_peer(ticket->port->session, endpoint).proxy};
    BF_FREE char *name = bf_hash_texts(parts, BF_COUNT(parts));
    struct bf_upstream *upstream;
    LL_FOREACH(throttle->upstreams, upstream) {
        if (bf_same(upstream->name, name))
            return upstream;
    }
    upstream = BF_NEW(struct bf_upstream);
    upstream->name = BF_TAKE(name);
    LL_PREPEND(throttle->upstreams, upstream);
    return upstream;
}

static void note_wait(struct bf_ticket *ticket, const char *evidence)
{
    struct bf_session *session = ticket->port->session;
    if (session->troubled_since == 0)
        session->troubled_since = bf_monotonic_ms();
    session->saw_outage |= ticket->upstream->is_down;
    if (!bf_same(ticket->waited_for, evidence))
        bf_replace(&ticket->waited_for, evidence);
    bf_session_show_wait(session, evidence);
}

/* Returns the time from which it may start, as things stand. */
static int64_t earliest_start(struct bf_ticket *ticket, int64_t now)
{
    struct bf_session *session = ticket->port->session;
    const struct bf_route *route = &ticket->port->route;
    struct bf_host_share *slots = share_of(ticket, route->requests_meter);
    struct bf_host_share *rate = share_of(ticket, route->rate_meter);
    double spent = bf_totals_spent(ticket->port->totals);
    if (route->max_cost_usd > 0 && spent >= route->max_cost_usd)
        bf_session_stop(session, BF_FAULT_NONE, "it had spent $%.4f, and its cap is $%g", spent,
                        route->max_cost_usd);
    if (session->stop_detail != NULL || !session->has_secrets ||
        bf_port_needs_allowance(ticket->port) ||
        (slots != NULL && (double)slots->under_way + 1 > slots->amount))
        return NEVER;

    if (ticket->upstream == NULL || ticket->moves != ticket->port->moves) {
        ticket->upstream = upstream_of(ticket);
        ticket->moves = ticket->port->moves;
        ticket->not_before = 0;
    }
    const struct bf_upstream *upstream = ticket->upstream;
    if (upstream->hold_until > now)
        note_wait(ticket, ticket->failures > 0 ? ticket->waited_for : upstream->evidence);
    int64_t start = MAX(ticket->not_before, MAX(upstream->hold_until, upstream->next_start));
    int64_t by_rate = rate != NULL ? bf_share_next_start(rate, now) : now;
    return MAX(start, by_rate);
}

static void start(struct bf_throttle *throttle, struct bf_ticket *ticket, int64_t now)
{
    struct bf_host_share *rate = share_of(ticket, ticket->port->route.rate_meter);
    DL_DELETE(throttle->queue, ticket);
    ticket->slots = share_of(ticket, ticket->port->route.requests_meter);
    if (ticket->slots != NULL)
        ticket->slots->under_way++;
    if (rate != NULL)
        bf_share_note_start(rate, now);
    ticket->upstream->next_start = now + ticket->upstream->gap_ms;
    move(ticket, ticket->failures > 0 ? BF_TICKET_RETRYING : BF_TICKET_SERVED);
    ticket->begin(ticket);
}

static void review(void *context)
{
    struct bf_throttle *throttle = context;
    int64_t now = bf_monotonic_ms(), wake = NEVER;
    struct bf_ticket *ticket, *next;
    DL_FOREACH_SAFE(throttle->queue, ticket, next) {
        int64_t earliest = earliest_start(ticket, now);
        if (earliest <= now) {
            start(throttle, ticket, now);
            continue;
        }
        wake = MIN(wake, earliest);
        ticket->port->session->wants_grant |=
            ticket->state != BF_TICKET_WAITING && bf_port_needs_allowance(ticket->port);
        move(ticket, BF_TICKET_WAITING);
    }
    if (wake != NEVER)
        bf_timer_start(throttle->review, wake - now);
}

struct bf_throttle *bf_throttle_new(uv_loop_t *loop)
{
    struct bf_throttle *throttle = BF_NEW(struct bf_throttle);
    throttle->review = bf_timer_new(loop, review, throttle);
    const char *patience = getenv(PATIENCE_VARIABLE);
    double seconds = 0;
    struct bf_err err;
    if (patience != NULL && bf_parse_duration(patience, &seconds, &err) < 0)
        bf_log(BF_WARNING, PATIENCE_VARIABLE " is ignored: %s", err.msg);
    throttle->patience_ms = (int64_t)(seconds * 1000);
    return throttle;
}

void bf_throttle_free(struct bf_throttle *throttle)
{
    struct bf_upstream *upstream, *next;
    LL_FOREACH_SAFE(throttle->upstreams, upstream, next) {
        free(upstream->name);
        free(upstream->evidence);
        bf_strings_free(&upstream->known_models);
        free(upstream);
    }
    while (throttle->shares != NULL)
        bf_share_forget(&throttle->shares, throttle->shares);
    bf_timer_free(throttle->review);
    free(throttle);
}

void bf_throttle_review(struct bf_throttle *throttle)
{
    if (throttle->queue != NULL)
        bf_timer_start(throttle->review, 0);
}

void bf_ticket_ask(struct bf_ticket *ticket)
{
    struct bf_throttle *throttle = throttle_of(ticket);
    bf_ticket_leave(ticket);
    DL_APPEND(throttle->queue, ticket);
    move(ticket, ticket->failures > 0 ? BF_TICKET_WAITING : BF_TICKET_ASKED);
    bf_throttle_review(throttle);
}

void bf_ticket_leave(struct bf_ticket *ticket)
{
    if (ticket->state == BF_TICKET_IDLE)
        return;
    if (ticket->state == BF_TICKET_ASKED || ticket->state == BF_TICKET_WAITING) {
        DL_DELETE(throttle_of(ticket)->queue, ticket);
    } else if (ticket->slots != NULL) {
        /* The scheduler waits for a lowered share to come free before it gives it to another. */
        ticket->port->session->wants_grant |=
            (double)ticket->slots->under_way > ticket->slots->amount;
        ticket->slots->under_way--;
    }
    move(ticket, BF_TICKET_IDLE);
    bf_throttle_review(throttle_of(ticket));
}

void bf_ticket_answered(struct bf_ticket *ticket)
{
    ticket->upstream->answered_at = bf_monotonic_ms();
    ticket->upstream->failures = 0;
    ticket->upstream->is_down = false;
    ticket->upstream->gap_ms = ticket->upstream->gap_ms * 7 / 8;
}

void bf_ticket_served(struct bf_ticket *ticket)
{
    bf_ticket_answered(ticket);
    ticket->port->session->troubled_since = 0;
    ticket->port->session->saw_outage = false;
    move(ticket, BF_TICKET_SERVED);
}

struct bf_strings *bf_ticket_known_models(const struct bf_ticket *ticket)
{
    return &ticket->upstream->known_models;
}

static int64_t patience_or(const struct bf_ticket *ticket, int64_t usual_ms)
{
    return throttle_of(ticket)->patience_ms > 0 ? throttle_of(ticket)->patience_ms : usual_ms;
}

int64_t bf_ticket_patience(const struct bf_ticket *ticket)
{
    return patience_or(ticket,
                       ticket->upstream->answered_at > 0 ? DOWN_PATIENCE_MS : UNSEEN_PATIENCE_MS);
}

static int64_t backoff(int failures, int64_t patience)
{
    int64_t doubled = (int64_t)FIRST_BACKOFF_MS << MIN(failures - 1, 10);
    return MIN(doubled, MIN(MAX_BACKOFF_MS, patience / 8));
}

static void stop_impatient(struct bf_throttle *throttle, const struct bf_upstream *upstream,
                           int64_t patience, const char *evidence)
{
    int64_t now = bf_monotonic_ms();
    struct bf_ticket *ticket;
    DL_FOREACH(throttle->queue, ticket) {
        struct bf_session *session = ticket->port->session;
        int64_t waited = session->troubled_since > 0 ? now - session->troubled_since : 0;
        if (ticket->upstream == upstream && waited >= patience)
            bf_port_give_up(ticket->port, "no successful reply for %s: %s",
                            bf_show_duration((double)waited / 1000).text, evidence);
    }
}

static void slow_upstream(const struct bf_ticket *ticket, int64_t asked_ms, int64_t patience,
                          const char *evidence)
{
    struct bf_upstream *upstream = ticket->upstream;
    bf_replace(&upstream->evidence, evidence);
    int64_t now = bf_monotonic_ms();
    /* Requests that were out together fail together, and that is one round. */
    if (ticket->since > upstream->failed_at) {
        upstream->failed_at = now;
        upstream->failures++;
        upstream->gap_ms = MIN(MAX(2 * upstream->gap_ms, FIRST_GAP_MS), MAX_GAP_MS);
    }
    int64_t hold = asked_ms > 0 ? asked_ms : backoff(MAX(upstream->failures, 1), patience);
    upstream->hold_until = MAX(upstream->hold_until, now + hold);
}

void bf_ticket_failed(struct bf_ticket *ticket, enum bf_failure failure, int64_t retry_after_ms,
                      const char *evidence)
{
    int64_t now = bf_monotonic_ms(), asked_ms = MIN(retry_after_ms, BUSY_PATIENCE_MS);
    int64_t patience = failure == BF_FAILED_BUSY ? patience_or(ticket, BUSY_PATIENCE_MS)
                                                 : bf_ticket_patience(ticket);
    if (ticket->failures++ == 0)
        ticket->first_failed_at = now;
    ticket->upstream->is_down |= failure == BF_FAILED_DOWN;
    bool alone = failure == BF_FAILED_ALONE ||
                 (failure == BF_FAILED_BUSY && ticket->failures > SHARED_RATE_LIMITS &&
                  ticket->upstream->answered_at > ticket->first_failed_at);
    if (!alone)
        slow_upstream(ticket, asked_ms, patience, evidence);
    bool obeys = asked_ms > 0 && !alone;
    ticket->not_before = obeys ? 0 : now + MAX(asked_ms, backoff(ticket->failures, patience));
    note_wait(ticket, evidence);
    bf_ticket_ask(ticket);
    if (failure == BF_FAILED_BUSY || failure == BF_FAILED_DOWN || failure == BF_FAILED_CHOSEN)
        stop_impatient(throttle_of(ticket), ticket->upstream, patience, evidence);
}
