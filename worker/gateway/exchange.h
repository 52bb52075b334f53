/* One model request, from the box's first byte to its line in the log. exchange.c faces the box,
 * and upstream.c the provider. */
#pragma once

#include "worker/gateway/inspect.h"
#include "worker/gateway/session.h"

struct bf_exchange {
    struct bf_port *port; /* NULL once it has ended */
    struct bf_exchange *prev, *next;

    /* From the box. */
    struct bf_request *request; /* NULL once it is answered */
    const struct bf_model_path *path;
    char *target;
    struct bf_strings headers; /* those that go on */
    struct bf_buffer body;
    size_t body_bytes; /* counted against the session */
    bool in_pool;      /* the pool has the body and the next three */
    char *model;
    struct bf_inspection inspection;
    struct bf_err objection;

    /* With the provider. */
    char *url;
    struct bf_turn turn;
    struct bf_http_call *call;
    double estimate;
    int tries;
    bool checking;         /* the call is a plain request of our own, to see who is to blame */
    bool provider_is_well; /* such a check has passed */
    int refusal_status;    /* the last error, which the check is about */
    struct bf_buffer refusal;
    char *trouble; /* the provider's, where no request could have caused it */

    /* The reply. */
    int status;
    char *content_type;
    bool is_stream;
    bool answering; /* the box has had its first bytes */
    bool stalled;   /* the box read too slowly, so a break may be its own doing */
    struct bf_buffer unsent;
    struct bf_reading reading;
    struct bf_timer *linger;

    /* For the log. */
    int64_t number;
    int64_t started;
    struct bf_usage usage;
    double cost_usd;
    int64_t tool_calls;
    bool unmetered;
    struct bf_buffer kept_reply;
};

/* Answers the box with the whole of a provider's reply. */
void bf_exchange_answer(struct bf_exchange *exchange, int status, const struct bf_buffer *body);
/* Logs and frees it, and breaks off whatever the box still waits for. */
void bf_exchange_finish(struct bf_exchange *exchange, const char *outcome, const char *detail);

/* Takes its turn, calls the provider as often as it takes, and ends the exchange. */
void bf_upstream_start(struct bf_exchange *exchange);
/* Drops the call under way, if any, and books what it has cost. */
void bf_upstream_cancel(struct bf_exchange *exchange);
