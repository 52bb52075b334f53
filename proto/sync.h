/* POST /v1/sync: the one call between a worker and its scheduler. Reports go up and orders come
 * down. Member names are the JSON keys. Any request or reply may be lost, repeated or late.
 *
 * Joining. A worker starts with no link. A reply with `send_inventory` has taken nothing from the
 * request, and gives a new link: the worker sets last_order to 0 and sends an inventory under that
 * link, in every request until one is answered. That happens at its start, after the scheduler's,
 * and after a lost lease. Replies to requests made under an older link are dropped.
 *
 * Going on. Any other reply acknowledges all that its request carried, which is then on disk.
 * A request with reports or an inventory is answered at once; any other waits for orders, up to
 * poll_seconds. A newer request makes the scheduler answer the waiting one, so news never waits for
 * a poll. A worker sends one when it has a report or its room has grown, or when none is out. */
#pragma once

#include "proto/job.h"
#include "proto/result.h"

#define BF_SYNC_PATH "/v1/sync"
/* A peer passes over keys that it does not know. So this is raised whenever that could change a
 * result or drop a safeguard, as with a new key of a template. Only equal numbers work together. */
#define BF_SYNC_PROTOCOL 2
/* For one request. The rest go in the next; an inventory's `attempts` still lists them all. */
#define BF_SYNC_MAX_REPORTS 1000

/* What a host is. */
struct bf_host_offer {
    double cpus; /* its budget: no job that declares more is ever offered */
    int64_t memory_bytes;
    cJSON *labels;          /* with "arch" */
    bool open_network;      /* it takes jobs with a step that asks for the network */
    struct bf_strings gpus; /* the name of each device, such as "NVIDIA H100 80GB HBM3" */
};

/* What more a host can take, once it has carried out the orders up to last_order. Only the worker
 * keeps this account, so measured use, paused boxes and boxes on their way out are all its affair.
 * A host with no attempts is offered any job within its budget, whatever its room. */
struct bf_room {
    double cpus;
    int64_t memory_bytes;
    int64_t busy_gpus; /* a bit for each of its offer's; no job is offered these */
    int64_t starts;    /* at most so many more offers for now; 0 for no such limit */
    double seconds;    /* left until the host ends; 0 for no end */
    char *closed;      /* why it takes nothing now, such as "Docker is not answering"; or NULL */
    bool draining;     /* it takes nothing more, and will leave */
};

/* For `hosts` and /metrics. */
struct bf_host_use {
    double cpus_used;
    int64_t memory_used_bytes;
    int64_t blob_bytes_fetched;
};

/* The room that a job of this class takes on this host. Without one, a job takes what it declares.
 * With no class, `cpus` and `memory_share` are the shares (0 to 1) of what it declares that a job
 * of an unknown class takes; the second only if the job ends with its steps. */
struct bf_class_need {
    char *class;
    double cpus;
    int64_t memory_bytes;
    double memory_share;
};

/* Numbers rise with each offer of a job and are never used twice, so they may have gaps. */
struct bf_attempt_name {
    char *job;
    int64_t attempt;
};

/* An offer counts as accepted once last_order has passed it with no refusal. */
enum bf_report_kind {
    BF_REPORT_PROGRESS, /* the result so far; only an attempt's newest is worth sending */
    BF_REPORT_RESULT,   /* its outputs are uploaded; once acknowledged, the worker forgets it */
    BF_REPORT_REFUSED,  /* it ran no program, and never will: it was no attempt */
};

struct bf_attempt_report {
    enum bf_report_kind kind;
    char *job;
    int64_t attempt;
    struct bf_result result;
    bool starved; /* progress: a model request waits because the allowance is spent */
    char *reason; /* refused */
};

/* A host's part of one of a group's share meters. */
struct bf_share {
    char *group;
    char *meter;
    double amount;
};

struct bf_sync_request {
    int64_t protocol;
    char *version;  /* BF_VERSION */
    char *host;     /* its name, as bf_is_id allows */
    char *identity; /* random, secret, and kept as long as the worker's record of its attempts */
    char *session;  /* random for each process */
    int64_t link;
    int64_t number;     /* rises with each request of the session, a resend too */
    int64_t last_order; /* of this link: each up to it has been carried out, and none after it */
    struct bf_room room;
    struct bf_host_use use;
    struct bf_attempt_report *reports;
    size_t report_count;

    /* Changes, sent until acknowledged. An inventory has them all. */
    struct bf_strings gained; /* image names and blobs that the host now holds */
    struct bf_strings dropped;
    struct bf_class_need *needs;
    size_t need_count;

    /* In every request: each share of which more is still in use than was last granted, with the
     * amount in use. In an inventory: each share that the host has. */
    struct bf_share *shares;
    size_t share_count;

    bool inventory;
    struct bf_host_offer offer;
    struct bf_attempt_name *attempts; /* each one on its record: running, or with an unsent end */
    size_t attempt_count;

    bool leaving; /* its last request: it has no attempts, and carries out no later order */
};

enum bf_order_kind {
    BF_ORDER_START,  /* record the attempt and run it, or refuse it, before the next request */
    BF_ORDER_ADOPT,  /* after an inventory: go on with it; here are its secrets and allowance */
    BF_ORDER_CANCEL, /* stop it and report a result, with the fault `cancelled` unless it had ended;
                        also for a fenced attempt, whose cost still counts; ignore if unknown */
    BF_ORDER_ALLOW,  /* its allowance has grown */
    BF_ORDER_SHARE,  /* the host's part of `meter` of `group` is now `amount`; at first it is 0 */
    BF_ORDER_DIAL,   /* a client waits: dial `stream` and serve `request` (proto/stream.h) */
    BF_ORDER_PREPARE, /* a hint: jobs of this template come soon, so fetch and keep what it needs */
};

struct bf_order {
    int64_t number; /* from 1 for each link; pass over those up to last_order */
    enum bf_order_kind kind;
    char *job;
    int64_t attempt;
    char *group;

    /* start; prepare has only the group and the template */
    char *template; /* a key of the reply's templates */
    cJSON *parameters;
    cJSON *inputs; /* output's name -> blob, from the job that it is `after` */
    char *class;
    enum bf_job_end ends;
    double ttl_seconds;
    bool full_reservation; /* it was evicted before, so it takes all that it declares */
    int64_t gpus;          /* the set of devices that it gets (proto/gpus.h) */

    /* start, adopt, allow: where a route has a cost_meter, a model request may begin only while the
     * attempt's whole cost is below this many dollars. Otherwise it waits, and the worker reports
     * `starved`; more comes, or a cancel. Progress with the cost so far brings more ahead of need.
     */
    double allowance;

    char *meter;
    double amount; /* a whole number: requests at once, or in a minute */

    char *stream;
    cJSON *request;
};

struct bf_sync_reply {
    int64_t protocol;
    char *version;
    int64_t link;
    bool send_inventory;
    double poll_seconds; /* the longest that a request waits; give up on one at twice this */
    double lease_seconds;
    struct bf_order *orders; /* in order, from the first that the scheduler has not seen done */
    size_t order_count;
    cJSON *templates; /* hash -> bf_template, for these orders */
    cJSON *secrets;   /* group -> {name: value}, for these orders; never to be written to disk */
};

extern const struct bf_shape bf_class_need_shape, bf_host_offer_shape, bf_report_shape,
    bf_order_shape, bf_sync_request_shape, bf_sync_reply_shape;
