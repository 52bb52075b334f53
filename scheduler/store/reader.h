/* Reads what the scheduler has committed, on a connection of its own. It blocks: use it off the
 * loop, from one thread at a time. Rows are valid only during the visit that is given them. */
#pragma once

#include "proto/owner.h"

struct bf_group_row {
    const char *id;
    const char *kind;
    const char *nonce;
    enum bf_group_state state;
    const char *reason; /* NULL while it is open */
    const char *detail;
    int64_t created_at;
    int64_t seq;        /* of the last change to it or to one of its jobs */
    int64_t jobs;       /* all */
    int64_t unfinished; /* waiting, queued or running */
    int64_t running;    /* running now, or `after` jobs that its state still lets start */
    bool shared;
    double spent; /* dollars, by the attempts that have ended */
};

struct bf_attempt_row {
    int64_t number; /* rises from 1; a refused offer leaves a gap */
    const char *host;
    bool running;
    /* A bf_result as JSON. While it runs: the last progress that was reported, or NULL. For a lost
     * attempt: that progress, with the fault host_lost. */
    const char *result;
};

struct bf_job_row {
    const char *id;
    const char *group;
    const char *template; /* its hash */
    const char *after;
    const char *tag; /* JSON, or NULL */
    enum bf_job_state state;
    int64_t order;
    int64_t seq;
    const struct bf_attempt_row *attempts; /* oldest first */
    size_t attempt_count;
};

/* Jobs come sorted by order, then by when they were submitted. Zeroed fields choose all. */
struct bf_job_filter {
    const char *group;
    const char *id;
    bool by_order; /* with group: only the jobs of this order */
    int64_t order;
    /* With group: all the jobs of each order at which some job changed after this sequence number.
     * It costs what it finds, not the size of the group. */
    int64_t changed_after;
};

/* One thing that happened to a job or, with no job, to its group. */
struct bf_event_row {
    int64_t seq;
    int64_t at; /* milliseconds since 1970, by the scheduler's clock */
    const char *job;
    int64_t attempt; /* 0 where it is about no attempt */
    /* To an attempt: offered, refused, progress, ended, lost, reinstated, fenced. To a job: its new
     * state. To a group: submitted, or its new state. */
    const char *what;
    const char *host;
    const char *detail;
};

struct bf_event_filter {
    const char *group; /* one of these two is needed */
    const char *job;
    int64_t after; /* a sequence number */
    int64_t limit; /* 0 for all */
};

/* What a user has used since they were added, in groups that were removed too. */
struct bf_usage_row {
    struct bf_user user;
    int64_t boxes; /* running now */
    int64_t box_ms;
    double spent; /* dollars */
    int64_t stored_bytes;
};

typedef void bf_usage_visit(void *context, const struct bf_usage_row *row);
typedef void bf_event_visit(void *context, const struct bf_event_row *row);
typedef void bf_group_visit(void *context, const struct bf_group_row *row);
typedef void bf_job_visit(void *context, const struct bf_job_row *row);

struct bf_reader;

#define BF_READER BF_AUTO(bf_reader_drop) struct bf_reader
void bf_reader_drop(struct bf_reader **reader);

/* All that is read until bf_reader_close is one moment's state, so keep it open briefly. */
struct bf_reader *bf_reader_open(const char *database, struct bf_err *err);
void bf_reader_close(struct bf_reader *reader);

/* Oldest first. kind and id may each be NULL, for all. */
int bf_reader_groups(struct bf_reader *reader, const char *kind, const char *id,
                     bf_group_visit *visit, void *context, struct bf_err *err);
int bf_reader_groups_of_nonce(struct bf_reader *reader, const char *kind, const char *nonce,
                              bf_group_visit *visit, void *context, struct bf_err *err);
int bf_reader_group_of_job(struct bf_reader *reader, const char *job, bf_group_visit *visit,
                           void *context, struct bf_err *err);
/* How many different orders the group's jobs have, and at how many all jobs have finished. */
int bf_reader_count_orders(struct bf_reader *reader, const char *group, int64_t *all,
                           int64_t *finished, struct bf_err *err);
int bf_reader_jobs(struct bf_reader *reader, const struct bf_job_filter *filter,
                   bf_job_visit *visit, void *context, struct bf_err *err);
/* Oldest first. */
int bf_reader_events(struct bf_reader *reader, const struct bf_event_filter *filter,
                     bf_event_visit *visit, void *context, struct bf_err *err);
/* Adds each image and base image of the group's templates and their sidecars, as JSON, once. */
int bf_reader_images(struct bf_reader *reader, const char *group, struct bf_strings *images,
                     struct bf_err *err);
/* JSON text for the caller to free; NULL with BF_EMISSING if there is none. */
char *bf_reader_document(struct bf_reader *reader, const char *group, struct bf_err *err);

/* Dollars, by the group's attempts that have not ended, as they last reported. */
double bf_reader_spent_under_way(struct bf_reader *reader, const char *group);
/* By name, with the administrator and those whose token was removed. */
int bf_reader_usage(struct bf_reader *reader, bf_usage_visit *visit, void *context,
                    struct bf_err *err);
/* Whether the user uploaded the blob lately, or a group that they may read names it. */
bool bf_reader_user_has_blob(struct bf_reader *reader, const char *user, const char *blob);
/* How many more bytes the user's cap lets them upload; INT64_MAX with no cap. */
int64_t bf_reader_upload_room(struct bf_reader *reader, const char *user);
