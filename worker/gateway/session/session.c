#include "worker/gateway/session/session.h"

#include "base/text.h"
#include "worker/gateway/session/allow.h"

#include <unistd.h>

static struct bf_server **server_of(const struct bf_port *port)
{
    return &port->session->gateway->servers[port->route.kind];
}

static void serve_http(struct bf_port *port, int fd)
{
    struct bf_server **server = server_of(port);
    struct bf_err err;
    if (*server == NULL) {
        struct bf_server_options options = {.patient = true};
        *server = bf_server_new(port->session->gateway->loop, &options, &err);
        if (*server != NULL)
            bf_server_add(*server, port->service->endpoints, NULL);
        else
            bf_session_stop(port->session, BF_FAULT_PROVIDER, "start the gateway: %s", err.msg);
    }
    if (*server != NULL && bf_server_connections(*server, port) < BF_MAX_CONNECTIONS)
        bf_server_adopt(*server, fd, port);
    else
        close(fd);
}

struct bf_port *bf_session_open_port(const struct bf_session *session, int64_t number)
{
    for (size_t i = 0; i < session->port_count; i++) {
        if (session->ports[i].route.port == number && session->ports[i].open)
            return &session->ports[i];
    }
    return NULL;
}

void bf_port_accept(struct bf_port *port, int fd)
{
    if (port == NULL)
        close(fd);
    else if (port->service->endpoints != NULL)
        serve_http(port, fd);
    else
        port->service->accept(port, fd);
}

void bf_port_cut(struct bf_port *port)
{
    port->service->cut(port);
    if (*server_of(port) != NULL)
        bf_server_drop(*server_of(port), port);
}

const char *bf_port_key(const struct bf_port *port)
{
    const char *name = port->route.key_secret;
    return name != NULL ? bf_json_text(port->session->secrets, name) : NULL;
}

struct bf_http_peer bf_session_peer(const struct bf_session *session, const char *url)
{
    const char *scheme = bf_starts_with(url, "https:") ? "https" : "http";
    return (struct bf_http_peer){.proxy = bf_json_text(session->proxies, scheme),
                                 .no_proxy = bf_json_text(session->proxies, "no"),
                                 .may_connect =
                                     session->gateway->no_loopback ? bf_is_beyond_host : NULL};
}

void bf_session_changed(struct bf_session *session)
{
    if (session->news != NULL)
        bf_timer_start(session->news, 0);
}

void bf_session_show_wait(struct bf_session *session, const char *evidence)
{
    char **shown = &session->totals.traffic.waiting;
    if (bf_same(*shown, evidence))
        return;
    bf_replace(shown, evidence);
    session->wants_grant = true;
    bf_session_changed(session);
}

bool bf_port_needs_allowance(const struct bf_port *port)
{
    return port->route.cost_meter != NULL &&
           bf_totals_spent(&port->session->totals) +
                   bf_totals_spent(&port->session->judge_totals) >=
               port->session->allowance;
}

void bf_session_save(struct bf_session *session)
{
    BF_FREE char *totals = bf_totals_print(&session->totals, &session->judge_totals);
    bf_request_log_save(session->log, totals);
}

void bf_session_stop(struct bf_session *session, enum bf_fault_kind fault, const char *fmt, ...)
{
    if (session->stop_detail != NULL)
        return;
    va_list args;
    va_start(args, fmt);
    session->stop_detail = bf_vformat(fmt, args);
    va_end(args);
    session->stop_fault = fault;
    session->told_stop = false;
    bf_session_changed(session);
}

/* Code of the agent's that a verifier runs can call the judge, and provoke a rate limit or a broken
 * stream. So only an outage repeats a box in which the agent has worked. */
bool bf_port_earns_retry(const struct bf_port *port)
{
    const struct bf_session *session = port->session;
    return port->route.judge_secret == NULL || session->totals.traffic.requests == 0 ||
           session->saw_outage;
}

void bf_port_give_up(struct bf_port *port, const char *fmt, ...)
{
    va_list args;
    va_start(args, fmt);
    BF_FREE char *evidence = bf_vformat(fmt, args);
    va_end(args);
    bool retries = bf_port_earns_retry(port);
    if (!retries)
        bf_replace(&port->totals->traffic.unserved, evidence);
    bf_session_stop(port->session, retries ? BF_FAULT_PROVIDER : BF_FAULT_NONE, "%s", evidence);
}
