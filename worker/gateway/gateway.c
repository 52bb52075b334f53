/* How the gateway works. A box's init relays each connection to a route's port, and the session of
 * that attempt hands it to the route's service. Each folder uses only those after it:
 *
 *   model/      calls the provider for a box, adds the key, waits out trouble and meters the reply
 *   proxy/      lets a box connect to the hosts on its allow-list
 *   packages/   an index of PyPI and npm that serves only vetted packages
 *   session/    what those three share: an attempt's ports, totals, request log and recording
 *   api/        what requests and replies mean in each model API, without any I/O
 *
 * A service only changes the session and says so. This file then tells the owner, from the loop. */
#include "worker/gateway/gateway.h"

#include "base/files.h"
#include "base/text.h"
#include "base/units.h"
#include "worker/gateway/model/call.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

static const struct bf_route_service *const services[BF_ROUTE_PACKAGES + 1] = {
    [BF_ROUTE_MODEL] = &bf_model_service,
    [BF_ROUTE_PROXY] = &bf_proxy_service,
    [BF_ROUTE_PACKAGES] = &bf_packages_service,
};

struct bf_gateway *bf_gateway_new(uv_loop_t *loop, bool no_loopback)
{
    struct bf_gateway *gateway = BF_NEW(struct bf_gateway);
    *gateway = (struct bf_gateway){.loop = loop,
                                   .http = bf_http_new(loop),
                                   .throttle = bf_throttle_new(loop),
                                   .no_loopback = no_loopback};
    return gateway;
}

void bf_gateway_free(struct bf_gateway *gateway)
{
    for (size_t i = 0; i < BF_COUNT(gateway->servers); i++)
        if (gateway->servers[i] != NULL)
            bf_server_free(gateway->servers[i]);
    bf_http_free(gateway->http);
    bf_throttle_free(gateway->throttle);
    free(gateway);
}

static void set_waiting(struct bf_session *session, bool waiting)
{
    int64_t now = bf_monotonic_ms();
    if (session->waiting_since > 0)
        session->totals.traffic.wait_seconds += (double)(now - session->waiting_since) / 1000;
    if (session->waiting_since > 0 || waiting)
        bf_session_save(session);
    session->waiting_since = waiting ? now : 0;
}

static void tell_model_wait(struct bf_session *session)
{
    struct bf_call_counts counts = bf_calls_count(session);
    enum bf_model_wait wait = counts.held > 0      ? BF_REPLY_HELD
                              : counts.awaited > 0 ? BF_CALL_OUT
                                                   : BF_NO_CALL;
    bool new_call = session->has_new_call;
    session->has_new_call = false;
    session->events->model_wait(session->owner, wait, new_call);
}

static void tell_answer(struct bf_session *session)
{
    const struct bf_traffic *traffic = &session->totals.traffic;
    bool is_over = traffic->served > 0 || traffic->unserved != NULL || traffic->waiting != NULL ||
                   session->stop_detail != NULL;
    if (!is_over || session->told_answer)
        return;
    session->told_answer = true;
    session->events->answered(session->owner);
}

/* The owner may close the session from any event; it lives on until the loop's next turn. */
static void tell_owner(void *context)
{
    struct bf_session *session = context;
    if (session->on_errand) {
        tell_answer(session);
        return;
    }
    const struct bf_session_events *events = session->events;
    struct bf_call_counts counts = bf_calls_count(session);
    size_t waits = counts.tickets[BF_TICKET_WAITING] + counts.tickets[BF_TICKET_RETRYING];
    if (waits == 0)
        bf_session_show_wait(session, NULL);
    /* While one request is being served, the agent is at work, whatever else of its own waits. */
    bool waiting = waits > counts.on_agents_time && counts.tickets[BF_TICKET_SERVED] == 0 &&
                   session->stop_detail == NULL;
    if (waiting != (session->waiting_since > 0)) {
        set_waiting(session, waiting);
        events->waiting(session->owner, waiting);
    }
    if (session->news != NULL && session->holds_replies)
        tell_model_wait(session);
    if (session->news != NULL && session->wants_grant) {
        session->wants_grant = false;
        events->wants_grant(session->owner);
    }
    if (session->news == NULL || session->stop_detail == NULL || session->told_stop)
        return;
    session->told_stop = true;
    BF_FREE char *detail = bf_strdup(session->stop_detail);
    if (session->stop_fault == BF_FAULT_NONE)
        events->over_budget(session->owner, detail);
    else
        events->fault(session->owner, session->stop_fault, detail);
}

char *bf_session_read_saved(const char *folder)
{
    return bf_request_log_saved(folder);
}

struct bf_session *bf_session_new(struct bf_gateway *gateway, const struct bf_session_setup *setup)
{
    struct bf_session *session = BF_NEW(struct bf_session);
    *session = (struct bf_session){.gateway = gateway,
                                   .group = bf_strdup(setup->group),
                                   .log = bf_request_log_new(gateway->loop, setup->folder),
                                   .holds_replies = setup->holds_replies,
                                   .events = setup->events,
                                   .owner = setup->owner,
                                   .errand = -1,
                                   .news = bf_timer_new(gateway->loop, tell_owner, session)};
    session->recorder = bf_recorder_new(gateway->loop, setup->recording_folder);
    bool priced = false, judges_priced = false;
    for (size_t i = 0; i < setup->route_count; i++) {
        struct bf_port *port = BF_APPEND(session->ports, session->port_count);
        port->session = session;
        bf_record_copy(&bf_route_shape, &setup->routes[i], &port->route);
        port->service = services[port->route.kind];
        bool judges = port->route.judge_secret != NULL;
        port->totals = judges ? &session->judge_totals : &session->totals;
        *(judges ? &judges_priced : &priced) |=
            port->route.kind == BF_ROUTE_MODEL && !isnan(port->route.price.input);
    }
    bf_totals_init(&session->totals, setup->saved, priced);
    bf_totals_init_judges(&session->judge_totals, setup->saved, judges_priced);
    bf_session_show_wait(session, NULL);
    return session;
}

/* The trouble so far was the old address's, so the wait for the new one starts afresh. */
static void follow_move(struct bf_port *port)
{
    const char *name = port->route.moved_secret;
    const char *text = name != NULL ? bf_json_text(port->session->secrets, name) : NULL;
    struct bf_err ignored;
    BF_JSON *moved = text != NULL ? bf_json_parse(text, strlen(text), &ignored) : NULL;
    for (const char *const *api = bf_api_names; *api != NULL; api++) {
        const char *now = bf_json_text(port->route.upstreams, *api),
                   *url = bf_json_text(moved, *api);
        if (now == NULL || url == NULL || bf_same(now, url))
            continue;
        bf_json_set_text(port->route.upstreams, *api, url);
        port->moves++;
        port->session->troubled_since = 0;
    }
}

void bf_session_set_secrets(struct bf_session *session, const cJSON *secrets)
{
    cJSON_Delete(session->secrets);
    cJSON_Delete(session->proxies);
    session->secrets = cJSON_Duplicate(secrets, true);
    const char *proxies = bf_json_text(secrets, BF_SECRET_PROXIES);
    struct bf_err ignored;
    session->proxies = proxies != NULL ? bf_json_parse(proxies, strlen(proxies), &ignored) : NULL;
    session->has_secrets = true;
    for (struct bf_port *port = session->ports; port < BF_PAST(session->ports, session->port_count);
         port++) {
        follow_move(port);
        if (port->judge_key == NULL && port->route.judge_secret != NULL)
            port->judge_key = bf_strdup(bf_json_text(secrets, port->route.judge_secret));
    }
    bf_throttle_review(session->gateway->throttle);
}

/* The next verifier's judge starts with nothing held against it. */
static void close_judge(const struct bf_port *port)
{
    struct bf_traffic *own = &port->totals->traffic;
    cJSON **unserved = &port->session->totals.traffic.judging.unserved;
    bf_replace(&port->totals->broken_stream, NULL);
    if (own->unserved == NULL)
        return;
    if (*unserved == NULL)
        *unserved = cJSON_CreateObject();
    bf_json_set_text(*unserved, port->route.name, own->unserved);
    bf_replace(&own->unserved, NULL);
    bf_session_save(port->session);
}

void bf_session_open_routes(struct bf_session *session, const struct bf_strings *names)
{
    for (size_t i = 0; i < session->port_count; i++) {
        struct bf_port *port = &session->ports[i];
        bool was_open = port->open;
        port->open = names != NULL && bf_strings_has(names, port->route.name);
        if (was_open && !port->open)
            bf_port_cut(port);
        if (was_open && !port->open && port->route.judge_secret != NULL)
            close_judge(port);
        if (!was_open && port->open)
            bf_replace(&session->stop_detail, NULL);
    }
    /* How one step's requests ended says nothing of the next step. */
    if (names == NULL && session->totals.broken_stream != NULL) {
        bf_replace(&session->totals.broken_stream, NULL);
        bf_session_save(session);
    }
}

void bf_session_accept(struct bf_session *session, int64_t port_number, int fd)
{
    bf_port_accept(bf_session_open_port(session, port_number), fd);
}

void bf_session_ask(struct bf_session *session, const cJSON *body)
{
    struct bf_port *port = session->ports;
    const char *path = bf_api_reply_path(port->route.upstreams->child->string);
    BF_FREE char *text = bf_json_print(body);
    BF_FREE char *request =
        bf_format("POST %s HTTP/1.1\r\nHost: gateway\r\nContent-Length: %zu\r\n\r\n%s",
                  path != NULL ? path : "/", strlen(text), text);
    int ends[2];
    session->on_errand = port->open = true;
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends) < 0) {
        bf_session_stop(session, BF_FAULT_PROVIDER, "the gateway has run out of sockets");
        return;
    }
    /* The socket holds the request and its short reply, which nobody reads. */
    session->errand = ends[0];
    if (bf_write_all(ends[0], request, strlen(request)) < 0)
        bf_session_stop(session, BF_FAULT_PROVIDER, "the gateway could not take the request");
    bf_port_accept(port, ends[1]);
}

const char *bf_session_broken_stream(struct bf_session *session)
{
    /* Word of a program's exit may come before its connections close. */
    struct bf_model_call *call;
    DL_FOREACH(session->calls, call)
        if (call->request != NULL && !call->finished)
            (void)bf_served_given_up(call);
    const char *of_judge = session->judge_totals.broken_stream;
    return of_judge != NULL ? of_judge : session->totals.broken_stream;
}

void bf_session_release_replies(struct bf_session *session)
{
    bf_calls_release(session);
}

bool bf_session_gave_up_hold(const struct bf_session *session)
{
    return session->gave_up_hold || bf_calls_count(session).overdue > 0;
}

const struct bf_traffic *bf_session_traffic(struct bf_session *session)
{
    bf_totals_sum_judges(&session->totals, &session->judge_totals);
    return &session->totals.traffic;
}

void bf_session_allow(struct bf_session *session, double allowance)
{
    session->allowance = allowance;
    bf_throttle_review(session->gateway->throttle);
}

bool bf_session_starved(const struct bf_session *session)
{
    const struct bf_model_call *call;
    DL_FOREACH(session->calls, call)
        if (call->ticket.state == BF_TICKET_WAITING && bf_port_needs_allowance(call->port))
            return session->stop_detail == NULL;
    return false;
}

static void finish_closing(void *context)
{
    struct bf_session *session = context;
    session->closed(session->owner, bf_session_traffic(session));
    for (size_t i = 0; i < session->port_count; i++) {
        bf_record_free(&bf_route_shape, &session->ports[i].route);
        free(session->ports[i].judge_key);
        for (size_t api = 0; api < BF_API_COUNT; api++)
            free(session->ports[i].served_models[api]);
    }
    bf_drop_fd(&session->errand);
    bf_totals_free(&session->judge_totals);
    bf_totals_free(&session->totals);
    cJSON_Delete(session->secrets);
    cJSON_Delete(session->proxies);
    free(session->ports);
    free(session->group);
    free(session->stop_detail);
    free(session);
}

static void close_log(void *context)
{
    struct bf_session *session = context;
    bf_request_log_close(session->log, finish_closing, session);
}

void bf_session_close(struct bf_session *session, bf_session_closed *closed)
{
    bf_timer_free(BF_TAKE(session->news));
    bf_session_open_routes(session, NULL);
    bf_session_show_wait(session, NULL);
    set_waiting(session, false);
    session->closed = closed;
    bf_recorder_close(session->recorder, close_log, session);
}

void bf_gateway_set_share(struct bf_gateway *gateway, const char *group, const char *meter,
                          double share)
{
    bf_share_get(&gateway->throttle->shares, group, meter)->amount = share;
    bf_throttle_review(gateway->throttle);
}

void bf_gateway_shares(struct bf_gateway *gateway, bf_share_visit *visit, void *context)
{
    struct bf_host_share *share, *next;
    LL_FOREACH_SAFE(gateway->throttle->shares, share, next) {
        double used = (double)bf_share_used(share, bf_monotonic_ms());
        if (used > 0 || share->amount > 0)
            visit(context, &(struct bf_share_use){share->group, share->meter, share->amount, used});
        else
            bf_share_forget(&gateway->throttle->shares, share);
    }
}
