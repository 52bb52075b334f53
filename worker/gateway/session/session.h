/* One attempt's state at the gateway, as the services of its routes see it. */
#pragma once

#include "base/http_client.h"
#include "base/http_server.h"
#include "worker/gateway/session/recorder.h"
#include "worker/gateway/session/request_log.h"
#include "worker/gateway/session/totals.h"

#define BF_MAX_CONNECTIONS 64 /* of a box, on each route */

struct bf_gateway {
    uv_loop_t *loop;
    struct bf_http *http;
    struct bf_server *servers[BF_ROUTE_PACKAGES + 1]; /* by kind of route; made at first use */
    struct bf_throttle *throttle;
    bool no_loopback;
};

/* One route of one session. */
struct bf_port {
    struct bf_session *session;
    struct bf_route route;
    const struct bf_route_service *service;
    struct bf_totals *totals; /* the session's, or those of its judges */
    char *judge_key;          /* the first value of its judge_secret, which is what its box has */
    char *served_models[BF_API_COUNT]; /* the last that a judge's route served, or NULL */
    int moves;                         /* how often its upstreams have changed */
    bool open;
    void *state; /* its service's */
};

/* How a kind of route is served. */
struct bf_route_service {
    /* A service of HTTP has these; the origin of a request is its port, or NULL once that is cut.
     */
    const struct bf_endpoint *endpoints;
    /* Any other takes the socket itself. */
    void (*accept)(struct bf_port *port, int fd);
    /* Ends all that is under way, and lets go of the port and its state. */
    void (*cut)(struct bf_port *port);
};

extern const struct bf_route_service bf_model_service, bf_proxy_service, bf_packages_service;

struct bf_session {
    struct bf_gateway *gateway;
    char *group;
    struct bf_port *ports;
    size_t port_count;
    struct bf_request_log *log;
    struct bf_recorder *recorder;
    struct bf_totals totals;
    struct bf_totals judge_totals;
    bool on_errand;
    int errand; /* our end of its socket, or -1 */

    bool has_secrets;
    cJSON *secrets;
    cJSON *proxies;
    double allowance;

    /* Of its model calls. */
    struct bf_model_call *calls;
    size_t body_bytes;
    int64_t provoked_ms; /* waited for requests that failed while checks passed */
    int64_t served_at;
    bool tools_served;
    int broken_streams;            /* since the last whole reply */
    int64_t troubled_since;        /* it has had only trouble from its provider since then; or 0 */
    bool saw_outage;               /* since its last good reply; no request can cause an outage */
    char *stop_detail;             /* once set, no request goes out until routes open again */
    enum bf_fault_kind stop_fault; /* BF_FAULT_NONE for the budget */
    bool holds_replies;
    bool gave_up_hold;

    /* What the owner has been told, or is about to be. */
    const struct bf_session_events *events;
    void *owner;
    struct bf_timer *news;
    bool told_stop;
    bool told_answer;
    bool wants_grant;
    bool has_new_call;
    int64_t waiting_since; /* 0 while the step's clock runs */
    void (*closed)(void *owner, const struct bf_traffic *traffic);
};

/* NULL unless a route is open on that port. */
struct bf_port *bf_session_open_port(const struct bf_session *session, int64_t number);
/* Takes the socket, and closes it if the port is NULL or has too many. */
void bf_port_accept(struct bf_port *port, int fd);
/* Ends all that is under way on it. */
void bf_port_cut(struct bf_port *port);
/* NULL for a server that takes no key. */
const char *bf_port_key(const struct bf_port *port);
/* The way to a URL through the user's HTTP proxy, if any. It points into the session. */
struct bf_http_peer bf_session_peer(const struct bf_session *session, const char *url);

/* Has the owner told, from the loop, of whatever has changed. */
void bf_session_changed(struct bf_session *session);
/* Puts the provider's words in the progress, until none of the session's requests waits. */
void bf_session_show_wait(struct bf_session *session, const char *evidence);
/* Whether no request may start on this route until the session is allowed more money. */
bool bf_port_needs_allowance(const struct bf_port *port);
/* Stores the totals. */
void bf_session_save(struct bf_session *session);
/* Whether trouble on this route may earn the box another attempt. */
bool bf_port_earns_retry(const struct bf_port *port);
/* The provider has failed for too long. Has the step ended, with a fault if that earns a retry. */
void bf_port_give_up(struct bf_port *port, const char *fmt, ...) BF_PRINTF(2);
/* Stops its model requests, and has the step ended. The first cause stands. */
void bf_session_stop(struct bf_session *session, enum bf_fault_kind fault, const char *fmt, ...)
    BF_PRINTF(3);
