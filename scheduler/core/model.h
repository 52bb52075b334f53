/* The core's state, and the calls between its files. Only they and the simulator include this. */
#pragma once

#include "proto/gpus.h"
#include "scheduler/core/core.h"
#include "scheduler/core/heap.h"
#include "scheduler/core/pool.h"

#include <assert.h>
#include <stdlib.h>
#include <uthash.h>
#include <utlist.h>

/* Frees a whole hash table whose items are single allocations. */
#define FREE_TABLE(head)                                                                           \
    do {                                                                                           \
        __typeof__(head) item_ = (head);                                                           \
        HASH_CLEAR(hh, head);                                                                      \
        for (__typeof__(head) next_; item_ != NULL; item_ = next_) {                               \
            next_ = item_->hh.next;                                                                \
            free(item_);                                                                           \
        }                                                                                          \
    } while (0)

/* Walks a hash table that the loop leaves as it is. */
// NOLINTBEGIN(bugprone-macro-parentheses): `item` is a name to declare
#define EACH(item, head) for (__auto_type item = (head); (item) != NULL; (item) = (item)->hh.next)
// NOLINTEND(bugprone-macro-parentheses)

struct size {
    int64_t millicpus;
    int64_t memory;
};

/* A group's queued jobs that fit in the same places, in their order. Only its first is tried, so
 * placement costs the same however long it is. */
struct job_queue {
    struct bf_heap_node node; /* in the group's heap, ranked as its first job */
    struct bf_heap jobs;
    struct group *group;
    int64_t overtaken; /* since its first job came first */
    bool aside;        /* out of the heap until this round of placement ends */
    UT_hash_handle hh;
    char key[];
};

struct part {
    char *reason; /* this and the next: NULL unless it is held */
    char *detail;
    int64_t waiting; /* attempts that wait for their provider */
    char *waiting_for;
    UT_hash_handle hh;
    char name[];
};

/* What a group's jobs with the same needs share. */
struct kind {
    int64_t key;
    struct bf_job_needs needs;
    struct size size;
    uint64_t image;
    struct job_queue *queue;
    struct part *part;   /* or NULL */
    struct meter *spend; /* the one of its meters that is money, or NULL */
    UT_hash_handle hh;
};

struct job {
    struct bf_heap_node node; /* in its queue, ranked by order and then by key */
    struct kind *kind;
    uint64_t class;
    struct bf_job_status status;
    struct attempt *attempts; /* at most one that runs, and any that are lost */
    uint64_t failed_on;       /* bf_key_of a host that could not make its box */
    struct job *parent;
    struct job *children;
    struct job *prev, *next; /* among its parent's children, or else the retired */
    int64_t retired_at;      /* the change after which it can be forgotten */
    UT_hash_handle hh;
    char id[];
};

enum { RANK_ORDER = 1, RANK_KEY = 2 };

struct attempt {
    struct job *job;
    struct host *host;
    struct attempt *sibling;
    struct attempt *prev, *next; /* on its host */
    struct attempt *prev_spender, *next_spender;
    struct attempt *prev_starved, *next_starved;
    struct bf_attempt_status status;
    int64_t elders;  /* on its spend meter: how many attempts began before it */
    int64_t offer;   /* the number of the order that started it; 0 once that is known to be done */
    int64_t request; /* the number of the request that brought its last progress */
    uint32_t number;
    bool noted;
    bool stopping; /* ordered to */
    bool waits;    /* for its provider */
    bool listed;   /* in the inventory that is being read */
};

/* One host's part of a share meter. */
struct share {
    struct host *host;
    struct meter *meter;
    int64_t attempts;
    int64_t granted;
    int64_t held; /* the most that it may be using: above `granted` until a cut has taken hold */
    int64_t cut;  /* the number of that order */
    struct share *prev, *next; /* on its host */
    UT_hash_handle hh;
};

struct meter {
    char *name;
    enum bf_meter_kind kind;
    double limit;
    struct group *group;
    size_t index;
    int64_t running;
    int64_t promised; /* slots kept for queues that wait for room, in this round of placement */

    struct bf_spending spending;
    int64_t out;         /* allowed to, or spent by, the attempts that have not ended */
    int64_t running_out; /* the same without the lost ones */
    int64_t running_spent;
    struct attempt *spenders; /* the running ones, oldest first */
    struct attempt *starved;
    int64_t starved_count;

    struct share *shares;
    int64_t hosts; /* on which its attempts run */
    bool uneven;   /* in the core's list of meters to share out again */
    struct meter *prev, *next;
};

/* A user, as placement knows them. */
struct tenant {
    struct bf_heap_node node; /* in the core's heap, while one of their jobs might start */
    struct bf_heap ready;     /* their groups */
    int64_t running;
    int64_t weight; /* of what is running */
    int64_t turn;   /* when they last started a job */
    int64_t max_boxes;
    int64_t max_stored_bytes;
    int64_t stored_bytes; /* kept up only under a cap */
    UT_hash_handle hh;
    struct bf_owner owner;
};

struct group {
    struct bf_heap_node node; /* in its user's heap, while one of its jobs might start */
    struct tenant *user;
    int64_t key;
    int64_t priority;
    enum bf_group_state state;
    char *reason;
    struct meter **meters;
    size_t meter_count;
    struct kind *kinds;
    struct job_queue *queues;
    struct part *parts;
    struct bf_heap ready; /* the queues that have jobs */
    int64_t jobs;         /* in memory */
    int64_t queued;
    int64_t queued_after;
    int64_t held; /* queued in a part that is held: in no queue, and not in the two counts above */
    int64_t running;
    int64_t weight; /* of what is running */
    int64_t turn;   /* when it last started a job */
    int64_t changed_at;
    bool aside;
    bool wants_room; /* found in this round of placement */
    bool emptied;    /* in the core's list of groups that it may forget */
    struct group *prev, *next;
    UT_hash_handle hh;
    char id[];
};

/* An image or a blob, with how many hold it. */
struct cached {
    uint64_t key;
    int64_t holders;
    UT_hash_handle hh;
};

struct class_need {
    uint64_t class;
    struct size size;
    UT_hash_handle hh;
};

/* An order that its host is not yet known to have carried out. */
struct sent_order {
    struct bf_order order;
    struct size takes;
    struct sent_order *prev, *next;
    size_t bytes;
    char texts[]; /* the order's */
};

struct host {
    struct bf_saved_host saved;
    struct size budget;
    bool lost;
    int64_t heard_at;

    int64_t link; /* 0 until its inventory is taken */
    int64_t next_link;
    char *session;
    int64_t last_request;
    struct sent_order *outbox;
    int64_t orders_made;
    int64_t orders_done;

    struct size free;  /* its reported room, less the offers since */
    int64_t busy_gpus; /* likewise, a set */
    bool gpus_claimed; /* by a job that waits for them, in this round of placement */
    int64_t starts;
    int64_t ends_at; /* 0 for never */
    char *closed;
    bool leaving;
    struct bf_host_use use;
    struct cached *holds;
    struct class_need *needs;
    double unknown_cpu_share;
    double unknown_memory_share;

    struct attempt *attempts;
    int64_t running;
    struct size reserved;
    int64_t gpus_reserved;
    struct share *shares;

    int64_t faults; /* in a row */
    int64_t rests_until;
    int64_t refuses_until;
    char *refusal; /* its reason for the last */
    UT_hash_handle hh;
};

struct build {
    struct bf_saved_build saved;
    int64_t chosen_at; /* when its builder was told */
    int64_t changed_at;
    UT_hash_handle hh;
};

struct bf_core {
    struct bf_effects effects;
    int64_t first_link;
    int64_t lease_ms;
    int64_t now;
    int64_t ticked_at;
    int64_t changes;
    int64_t turns;
    bool placement_due; /* placement has something to look at */
    bool shares_due;    /* and so has the sharing out */
    struct job *jobs;
    struct group *groups;
    struct tenant *users;
    struct host *hosts;
    struct build *builds;
    struct cached *cached; /* by any host */
    struct bf_heap ready;  /* of users */
    struct job *retired;
    struct group *emptied;
    struct meter *uneven;
    struct bf_core_counts counts;
    struct bf_pool pool; /* of jobs, attempts and orders */
};

static inline struct group *group_of(const struct job *job)
{
    return job->kind->queue->group;
}

static inline bool draws_on(const struct kind *kind, const struct meter *meter)
{
    return (kind->needs.meters >> meter->index & 1) != 0;
}

/* The texts that the core's orders have. */
#define TEXTS_OF(order)                                                                            \
    {                                                                                              \
        &(order).job, &(order).group, &(order).template, &(order).meter, &(order).stream           \
    }

/* groups.c */
struct group *bf_group_find(const struct bf_core *core, const char *id);
bool bf_group_busy(const struct group *group);
void bf_group_move(struct bf_core *core, struct group *group, enum bf_group_state state,
                   const char *reason, const char *detail);
/* Something changed that may let one of its jobs start, or let it be forgotten. */
void bf_group_reconsider(struct bf_core *core, struct group *group);
void bf_group_free(struct bf_core *core, struct group *group);
void bf_job_queue_rank(struct job_queue *queue);
/* NULL if it is empty. */
struct job *bf_job_queue_first(const struct job_queue *queue);
struct size bf_size_of(double cpus, int64_t memory_bytes);

/* users.c */
/* Makes them if they are new. */
struct tenant *bf_user_get(struct bf_core *core, const char *name);
/* Ranks the user anew, after a change to their groups or to what they run. */
void bf_user_rank(struct bf_core *core, struct tenant *user);
bool bf_user_has_all_boxes(const struct tenant *user);
bool bf_user_stores_too_much(const struct tenant *user);
/* The group whose turn it is. The core's heap must not be empty. */
struct group *bf_users_next_group(const struct bf_core *core);
void bf_users_free(struct bf_core *core);

/* parts.c */
/* Makes it if it is new. */
struct part *bf_part_get(struct group *group, const char *name);
/* The first reason stands. */
void bf_part_hold(struct bf_core *core, struct group *group, struct part *part, const char *reason,
                  const char *detail);
void bf_parts_release(struct bf_core *core, struct group *group);
/* Holds the group if only held jobs are left. */
void bf_parts_settle(struct bf_core *core, struct group *group);
void bf_parts_free(struct group *group);

/* jobs.c */
/* Enters the job in the lists and counts of its state or, with -1, takes it out of them. */
void bf_job_count(struct bf_core *core, struct job *job, int sign);
struct job *bf_job_find(const struct bf_core *core, const char *id);
struct attempt *bf_job_running(const struct job *job);
void bf_job_take(struct bf_core *core, struct kind *kind, const struct bf_saved_job *saved);
/* The one way in which a job changes: completes `change`, saves it, and moves the jobs after it. */
void bf_job_move(struct bf_core *core, struct job *job, enum bf_job_state state,
                 struct bf_job_change change);
void bf_job_free(struct bf_core *core, struct job *job);

/* attempts.c */
struct attempt *bf_attempt_find(const struct bf_core *core, const struct host *host,
                                const char *job, int64_t number);
void bf_attempt_take(struct bf_core *core, const struct bf_saved_attempt *saved);
void bf_attempt_offer(struct bf_core *core, struct job *job, struct host *host);
/* Sends its host the order, with the attempt's name, group and allowance added. */
struct sent_order *bf_attempt_order(struct bf_core *core, struct attempt *attempt,
                                    struct bf_order order);
void bf_attempt_stop(struct bf_core *core, struct attempt *attempt);
void bf_attempt_note(struct bf_core *core, struct attempt *attempt, enum bf_event event,
                     const struct bf_result *progress);
void bf_attempt_lose(struct bf_core *core, struct attempt *attempt, const char *why);
/* Its host has joined again, and has it. */
void bf_attempt_found(struct bf_core *core, struct attempt *attempt);
/* Each of these frees the attempt. */
void bf_attempt_end(struct bf_core *core, struct attempt *attempt, const struct bf_result *result);
void bf_attempt_withdraw(struct bf_core *core, struct attempt *attempt, const char *why);
void bf_attempt_write_off(struct bf_core *core, struct attempt *attempt, const char *why);

/* hosts.c */
struct host *bf_host_find(const struct bf_core *core, const char *name);
struct host *bf_host_add(struct bf_core *core, const char *name);
void bf_host_save(struct bf_core *core, struct host *host);
/* Numbers the order and adds it to the outbox, which copies its texts and takes its request. */
struct sent_order *bf_host_order(struct bf_core *core, struct host *host, struct bf_order order);
void bf_host_orders_done(struct bf_core *core, struct host *host, int64_t last);
/* Ends its link, and forgets all that was said under it. */
void bf_host_unlink(struct bf_core *core, struct host *host);
void bf_host_lose(struct bf_core *core, struct host *host, const char *why);
void bf_host_judge(struct bf_core *core, struct host *host, enum bf_fault_kind fault);
/* Why it takes no job now, or NULL. */
const char *bf_host_excuse(const struct bf_core *core, const struct host *host);
void bf_host_free(struct bf_core *core, struct host *host);
int64_t bf_poll_ms(const struct bf_core *core);

/* builds.c */
/* The host is building nothing any more, so others may. */
void bf_builds_release(struct bf_core *core, const struct host *host);
void bf_builds_forget(struct bf_core *core, int64_t changes_on_disk);
void bf_build_free(struct bf_core *core, struct build *build);

/* fit.c */
enum misfit { FITS, TOO_SMALL, WRONG_LABELS, NO_NETWORK, TOO_FEW_GPUS };
enum misfit bf_misfit(const struct host *host, const struct bf_job_needs *needs, struct size size);
struct size bf_room_taken(const struct host *host, const struct job *job);
/* The set of its GPUs that such a job could use, and that no box has. */
int64_t bf_free_gpus(const struct host *host, const struct bf_job_needs *needs);
bool bf_holds(struct cached *table, uint64_t key);
void bf_host_gain(struct bf_core *core, struct host *host, uint64_t key);
void bf_host_drop(struct bf_core *core, struct host *host, uint64_t key);
void bf_host_learn(struct host *host, const struct bf_class_need *need);

/* forecast.c */
/* Of one job, by what has been spent so far; 0 before anything has. */
double bf_forecast_cost(const struct meter *meter);
/* The same, but no less than a high guess while little is known. */
double bf_forecast_new_cost(const struct kind *kind);
/* Whether the money should let the running jobs and one more finish. */
bool bf_forecast_has_room(const struct kind *kind);
/* How many of the running attempts, oldest first, may spend more. The oldest always may. */
int64_t bf_forecast_funded(const struct meter *meter);

/* spend.c */
int64_t bf_micros(double dollars);
/* What an attempt is charged, replies with no usage included. */
int64_t bf_charge(const struct bf_traffic *traffic);
/* What is neither spent nor allowed to an attempt. */
int64_t bf_spend_unpromised(const struct meter *meter);
/* Adds the attempt to its meter's sums, or with -1 takes it out, around a change to it. */
void bf_spend_count(struct attempt *attempt, int sign);
/* What a new attempt would be allowed; 0 if it should not start. */
int64_t bf_spend_opening(const struct kind *kind);
void bf_spend_progress(struct bf_core *core, struct attempt *attempt, int64_t spent, bool starved);
void bf_spend_settle(struct bf_core *core, struct meter *meter, int64_t spent, bool typical);
/* Ends the attempts that wait for money, if none can come. */
void bf_spend_check_cap(struct bf_core *core, struct meter *meter);
/* Hands what is left to the oldest of those attempts, and then does the same. */
void bf_spend_feed(struct bf_core *core, struct meter *meter);
void bf_spend_stop(struct bf_core *core, struct meter *meter, enum bf_group_state state);

/* shares.c */
void bf_share_count(struct bf_core *core, struct meter *meter, struct host *host, int sign);
/* Whether the host could be given a part. */
bool bf_share_open_to(const struct meter *meter, const struct host *host);
void bf_share_mark(struct bf_core *core, struct meter *meter);
void bf_shares_inventory(struct bf_core *core, struct host *host,
                         const struct bf_sync_request *request);
/* Returns whether the host still uses more than it was granted. */
bool bf_shares_report(struct bf_core *core, struct host *host,
                      const struct bf_sync_request *request);
void bf_shares_even_out(struct bf_core *core);
void bf_share_free(struct bf_core *core, struct share *share);

/* place.c */
bool bf_host_can_build(const struct host *host);
/* The meter that keeps a job of this kind from starting, or NULL. */
struct meter *bf_meter_in_the_way(const struct kind *kind);
/* Whether a host that is not lost could hold such a job. */
bool bf_any_host_fits(const struct bf_core *core, const struct kind *kind);
/* Why this job may not go to a host that fits it, even with room; or NULL. */
const char *bf_host_objection(const struct bf_core *core, const struct host *host,
                              const struct job *job);
bool bf_host_ends_too_soon(const struct bf_core *core, const struct host *host,
                           const struct kind *kind);
