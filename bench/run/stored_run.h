/* Reads runs and their trials from the scheduler's store. It blocks: use it off the loop.
 * All that is read from one open run is one moment's state. */
#pragma once

#include "bench/run/judge.h"
#include "bench/run/manifest.h"
#include "proto/owner.h"

/* Where the scheduler keeps things. */
struct bf_store_paths {
    const char *database;
    const char *blobs;
};

enum bf_run_phase { BF_RUN_RUNNING, BF_RUN_DONE, BF_RUN_STOPPED };

struct bf_run_status {
    char *run; /* its stored id (proto/owner.h) */
    char *owner;
    bool is_private;
    double spent_usd; /* so far, by agents and judges */
    enum bf_run_phase state;
    char *reason; /* why it is stopped or stopping: user, max_cost, decided, provider_refused,
                     errors or interrupted */
    char *detail;
    char *waiting;  /* why its next trial has not started; only the loop knows */
    cJSON *notices; /* as bf_run_notices gives them; likewise */
    char *uid;
    int64_t created_at;
    int64_t seq; /* rises with each change */
};

extern const struct bf_shape bf_run_status_shape;

/* With the run named as that user would write it. */
cJSON *bf_run_status_json(const struct bf_run_status *status, const char *user);

struct bf_stored_run {
    struct bf_run_status status;
    enum bf_group_state group_state;
    bool imported;
    const struct bf_store_paths *store;
    struct bf_reader *reader;
};

#define BF_STORED_RUN BF_AUTO(bf_stored_run_close) struct bf_stored_run

/* BF_EMISSING if there is no such run. Close it even after a failure. */
int bf_stored_run_open(const struct bf_store_paths *store, const char *run,
                       struct bf_stored_run *stored, struct bf_err *err);
void bf_stored_run_close(struct bf_stored_run *stored);

int bf_stored_run_manifest(const struct bf_stored_run *stored, struct bf_manifest *out,
                           struct bf_err *err);
/* The same as JSON, for the caller to free; or NULL. */
char *bf_stored_run_manifest_text(const struct bf_stored_run *stored, struct bf_err *err);
/* In the drawn order. With changed_after above 0, only those whose jobs changed since that seq. */
int bf_stored_run_trials(const struct bf_stored_run *stored, int64_t changed_after,
                         bf_trial_visit *visit, void *context, struct bf_err *err);
/* Nothing is visited if no trial has that position. */
int bf_stored_run_trial_at(const struct bf_stored_run *stored, int64_t position,
                           bf_trial_visit *visit, void *context, struct bf_err *err);
/* Each trial with the jobs behind it. */
typedef void bf_history_visit(void *context, const struct bf_history *history,
                              const struct bf_trial *trial);
int bf_stored_run_histories(const struct bf_stored_run *stored, bf_history_visit *visit,
                            void *context, struct bf_err *err);

/* Adds the blobs that the trials in a manifest's `imported` name, and sorts the list. */
int bf_imported_trials_blobs(const struct bf_store_paths *store, const char *imported,
                             struct bf_strings *blobs, struct bf_err *err);

struct bf_run_counts {
    int64_t trials;
    int64_t finished;
};

/* Reads no result, so it is quicker than a visit to each trial. */
int bf_stored_run_count(const struct bf_stored_run *stored, struct bf_run_counts *counts,
                        struct bf_err *err);

/* Visits the runs that the user may read, oldest first. */
typedef void bf_stored_run_visit(void *context, const struct bf_stored_run *stored);
int bf_stored_runs(const struct bf_store_paths *store, const char *user, bf_stored_run_visit *visit,
                   void *context, struct bf_err *err);
/* Sets *run to the stored id of the run with this uid, whoever owns it, or leaves it NULL. */
int bf_stored_run_of_uid(const struct bf_store_paths *store, const char *uid, char **run,
                         struct bf_err *err);
