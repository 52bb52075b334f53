/* One call of a model, from the box's first byte to its line in the log. Each of these files calls
 * only those after it:
 *
 *   server.c     takes the box's request, and has it inspected
 *   upstream.c   tries it at the provider when the throttle lets it, and reads the reply
 *   retry.c      decides what follows a try that failed
 *   call.c       answers the box, holds a reply's end, and finishes the call
 *   recorded.c   gives its request and its reply to the recording
 *   served.c     notes whether the box had its answer
 */
#pragma once

#include "worker/gateway/api/encoding.h"
#include "worker/gateway/api/request.h"
#include "worker/gateway/model/throttle.h"

/* A plain request of our own, sent in place of the box's to see who is to blame. */
enum bf_check {
    BF_CHECK_NONE,
    BF_CHECK_REFUSAL, /* a few tokens, after an error that no wait would mend */
    BF_CHECK_SMALL,   /* a few tokens, after one that may pass */
    BF_CHECK_FULL,    /* as long as the box's last request that was served */
};

struct bf_model_call {
    struct bf_port *port; /* NULL once it has ended, while the pool still has it */
    struct bf_model_call *prev, *next;

    /* From the box. */
    struct bf_request *request; /* NULL once it is answered */
    const struct bf_api_path *path;
    char *target;
    bool is_beta;
    struct bf_strings headers; /* those that go on */
    struct bf_buffer body;
    size_t body_bytes;         /* counted against the session */
    bool in_pool;              /* the pool has the body and the next four */
    enum bf_encoding encoding; /* of the body as it is now */
    struct bf_policy policy;
    struct bf_inspection inspection;
    struct bf_err objection;

    /* With the provider. */
    char *url;
    struct bf_ticket ticket;
    struct bf_http_call *http;
    double estimate;
    int tries;
    int checks;
    enum bf_check check;         /* what the try under way, or the next, is */
    int checks_passed;           /* in a row, with the request failing between them */
    int64_t doubted_since;       /* its first failure that it may have caused; or 0 */
    struct bf_api_error refusal; /* its last error */
    struct bf_buffer refusal_body;
    bool providers_fault; /* it has met trouble that no request could have caused */
    bool own_fault;       /* its last error was shown to be its own doing */

    /* The reply. */
    int status;
    char *content_type;
    bool is_stream;
    struct bf_buffer unsent;
    struct bf_reply reply;

    /* To the box. */
    bool awaited;          /* the box waits for its model, so the reply's end is yet to be held */
    bool streaming;        /* the box has had its first bytes */
    bool stalled;          /* it read too slowly, so a break may be its own doing */
    int64_t overdue_at;    /* 0 unless held; a box that leaves later than this left for the hold */
    struct bf_buffer held; /* of the answer */
    bool answered;         /* all of the answer is sent or held */
    bool broken_off;       /* and the box is to see that it was cut */
    bool finished;         /* it is logged, and stays only while its answer is held */
    struct bf_timer *linger;

    /* For the log. */
    int64_t number;
    int64_t started;
    struct bf_usage usage;
    double cost_usd;
    int64_t tool_calls;
    bool unmetered;
    struct bf_buffer kept_reply;
    struct bf_said said;
};

/* How many of a session's calls are in each state. */
struct bf_call_counts {
    size_t tickets[BF_TICKET_STATES];
    size_t on_agents_time; /* of those that wait or retry */
    size_t awaited;
    size_t held;
    size_t overdue; /* of those held */
};

/* upstream.c. Tries the provider as often as it takes, and finishes the call. */
void bf_upstream_start(struct bf_model_call *call);
/* Sets its URL, from where the provider is now. */
void bf_upstream_aim(struct bf_model_call *call);

/* retry.c. Each of these ends a try, and may finish the call. */
/* A status other than 2xx. Takes the body. */
void bf_retry_error(struct bf_model_call *call, int status, struct bf_buffer *body,
                    const struct bf_http_reply *reply);
/* The reply's error, where its status was good and the box has seen nothing of it. */
void bf_retry_inner_error(struct bf_model_call *call, const struct bf_http_reply *reply);
/* No reply came or, if err is NULL, none that a harness could use. */
void bf_retry_no_reply(struct bf_model_call *call, const struct bf_http_reply *reply,
                       const struct bf_err *err);
/* A stream that the box has seen broke off, or held an error. */
void bf_retry_broken_stream(struct bf_model_call *call, const struct bf_err *err);
void bf_retry_check_passed(struct bf_model_call *call);

/* call.c. Blanks the key out of what the provider sent. */
void bf_call_hide_key(const struct bf_model_call *call, char *text, size_t length, bool is_error);
/* Ends a try in the totals. `worked` is whether the provider may charge for it. */
void bf_call_book(struct bf_model_call *call, bool worked);
/* Keeps the rest of the answer from the box, if it is awaited, until it is released. */
void bf_call_hold(struct bf_model_call *call);
/* Adds to the answer. False when a stream should wait for the box to read. */
bool bf_call_send(struct bf_model_call *call, const char *bytes, size_t length);
void bf_call_end_answer(struct bf_model_call *call, bool whole);
/* Answers with an error of our own, in a form that suits the clients of all three APIs. */
void bf_answer_api_error(struct bf_request *request, int status, const char *message);
/* Breaks off whatever the box still waits for. */
void bf_call_hang_up(struct bf_model_call *call);
/* Logs it, hangs up and frees it; but one whose whole answer is held stays until it is released,
 * or finished again. */
void bf_call_finish(struct bf_model_call *call, const char *outcome, const char *detail);
void bf_call_free(struct bf_model_call *call);
void bf_calls_release(struct bf_session *session);
struct bf_call_counts bf_calls_count(const struct bf_session *session);

/* recorded.c. Both do nothing unless its route records. */
void bf_recorded_request(struct bf_model_call *call);
void bf_recorded_reply(struct bf_model_call *call, const char *outcome, const char *detail);

/* served.c. The box waits for it no longer. Returns the evidence if that earns another attempt. */
const char *bf_served_given_up(struct bf_model_call *call);
/* Adds how it ended to the session's totals. */
void bf_served_note(const struct bf_model_call *call, const char *outcome, const char *detail);

/* judge.c: what differs on a judge's route, where the box chooses the model. */
bool bf_judge_admits(const struct bf_port *port, const struct bf_request *request);
/* Sets the call's path, dialect and, if the path names a deployment, its model. */
void bf_judge_read_path(struct bf_model_call *call);
void bf_judge_note_served(const struct bf_model_call *call);
/* The model that a check asks: if possible, one that is known to work. */
const char *bf_check_model(const struct bf_model_call *call);
/* Whether a failed check shows an outage. A model that never answered may always be down. */
bool bf_check_shows_outage(const struct bf_model_call *call);
/* Whether the box could have caused this refusal of a check by its choice of model or API. */
bool bf_check_was_steered(const struct bf_model_call *call, const struct bf_api_error *error);
