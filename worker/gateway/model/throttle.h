/* When a model request may go out. Each takes a ticket, and they start in that order, under their
 * attempt's cap and allowance, their group's shares, and the pace that their provider can bear. */
#pragma once

#include "worker/gateway/model/shares.h"
#include "worker/gateway/session/session.h"

struct bf_throttle {
    struct bf_ticket *queue;
    struct bf_timer *review;
    struct bf_upstream *upstreams;
    struct bf_host_share *shares;
    int64_t patience_ms; /* the operator's, or 0 */
};

enum bf_ticket_state {
    BF_TICKET_IDLE,
    BF_TICKET_ASKED,
    BF_TICKET_WAITING,  /* and not by the agent's doing */
    BF_TICKET_RETRYING, /* out again after trouble, which is still not the agent's time */
    BF_TICKET_SERVED,
    BF_TICKET_STATES,
};

/* The first four members are the caller's to set. It must stay in place until it has left, and the
 * caller then frees `waited_for`. */
struct bf_ticket {
    struct bf_port *port;
    enum bf_api api;
    void (*begin)(struct bf_ticket *ticket);
    bool on_agents_time; /* its next wait leaves the step's clock running */

    enum bf_ticket_state state;
    int64_t waited_ms; /* in all, while waiting or retrying */
    char *waited_for;  /* the provider's last words that kept it waiting; or NULL */
    int failures;

    bool keeps_clock; /* on_agents_time, as its present wait began */
    int64_t first_failed_at;
    int64_t since;
    int64_t not_before;
    struct bf_upstream *upstream;
    int moves;                   /* its port's, when that was found */
    struct bf_host_share *slots; /* of which it has one while it is out */
    struct bf_ticket *prev, *next;
};

struct bf_throttle *bf_throttle_new(uv_loop_t *loop);
void bf_throttle_free(struct bf_throttle *throttle);
/* Looks at the queue again, from the loop: call it when a cause of waiting has changed. */
void bf_throttle_review(struct bf_throttle *throttle);

/* The provider's base URL, which may change between tries. */
const char *bf_ticket_endpoint(const struct bf_ticket *ticket);
/* Gives up what it holds and joins the queue; `begin` is called from the loop. */
void bf_ticket_ask(struct bf_ticket *ticket);
/* The provider is well, though it was not this box that it served. */
void bf_ticket_answered(struct bf_ticket *ticket);
/* The provider has begun a good reply. */
void bf_ticket_served(struct bf_ticket *ticket);
/* Where boxes choose the model: the ones that its provider has served to any box of this host. */
struct bf_strings *bf_ticket_known_models(const struct bf_ticket *ticket);

enum bf_failure {
    /* These three slow all boxes with its endpoint, key and model, and stop those that have waited
       too long. */
    BF_FAILED_BUSY,
    BF_FAILED_DOWN,
    BF_FAILED_CHOSEN,    /* a model is down, but the box may have chosen it for that: no outage */
    BF_FAILED_UNCHECKED, /* it may be the request's doing: slows them, but stops none */
    BF_FAILED_ALONE,     /* the provider serves other requests: only this one waits */
};

/* Asks again, after a wait. Sessions are stopped with `evidence`. */
void bf_ticket_failed(struct bf_ticket *ticket, enum bf_failure failure, int64_t retry_after_ms,
                      const char *evidence);
/* How long a session waits out an outage of its provider, in milliseconds. */
int64_t bf_ticket_patience(const struct bf_ticket *ticket);
/* With the wait that it is in. */
int64_t bf_ticket_waited_ms(const struct bf_ticket *ticket);
/* Gives up its place, or what it holds. */
void bf_ticket_leave(struct bf_ticket *ticket);
