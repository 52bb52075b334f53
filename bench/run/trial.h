/* A trial as users see it: one task under one arm, once. Member names are the JSON keys. */
#pragma once

#include "bench/run/flag.h"
#include "bench/stats/race.h"
#include "proto/result.h"

enum bf_outcome { BF_QUEUED, BF_RUNNING, BF_PASS, BF_FAIL, BF_ERRORED, BF_CANCELLED };

/* Every box waits for a CPU a little. Pages show a wait from this length. */
enum { BF_NOTABLE_WAIT_SECONDS = 1 };

/* In this and the next, a double is NaN where it is not known. */
struct bf_tokens {
    double input; /* includes cached and cache_write */
    double cached;
    double cache_write;
    double output;
};

/* Among a trial's files, a sidecar's log is this and NAME.log, or verifier/NAME.log. */
#define BF_SIDECAR_LOGS "services/"

#define BF_NOT_IMPORTED "not in this import"

struct bf_trial {
    char *id;
    char *task;
    char *arm;
    int64_t repeat;   /* from 1 */
    int64_t position; /* in the drawn order, from 0; the arms of a task and repeat are neighbours */
    enum bf_outcome outcome;
    char *reason;
    char *detail; /* the evidence for the reason, for a person */
    double reward;
    cJSON *rewards;
    char *agent_end;
    double agent_exit_code;
    int64_t attempts;
    char *host;
    char *engine;
    char *limits; /* "enforced", or "watched" if that holds for any of its boxes */
    char *image_id;
    bool image_built; /* a Dockerfile was built in place of an image that its task names */
    int64_t started_at;
    int64_t finished_at;
    double agent_seconds;
    double verifier_seconds;
    double cpu_seconds;
    double peak_memory_bytes;
    double oom_kills;
    double cpu_wait_seconds;
    double held_seconds;
    double frozen_seconds;
    struct bf_tokens tokens; /* these and the cost sum all attempts */
    double cost_usd;
    double requests;
    double unmetered_requests;
    double tool_calls;
    char *effort;               /* as it was sent to the provider */
    int64_t discarded_attempts; /* that were given up after the agent began */
    double discarded_cost_usd;
    double judge_requests; /* of its verifiers, in all attempts; no figure above has them */
    double judge_input_tokens;
    double judge_output_tokens;
    double judge_cost_usd;
    double patch_bytes;
    bool touched;
    struct bf_strings refused_packages; /* by --packages, as in struct bf_traffic */
    cJSON *earlier_grades;  /* after `regrade`: [{"outcome", "reason", "reward"}], oldest first */
    struct bf_strings jobs; /* the ids of its agent's job and, if it has one, its verifier's */
    /* What it kept, by name. {"blob", "file"} for the single files patch, changes_patch, agent_log,
     * verifier_log, setup_log, requests and recording; {"blob"} for changes and for the folders
     * agent, verifier and artifacts/logs/artifacts; {"blob", "entry"} for other artifacts/PATH. */
    cJSON *files;
    bool files_incomplete; /* it was imported from a format that may lack some */
    /* Each step of its task is judged as a trial of its own, of which bf_trial_step_shape has the
     * members that count. Its `recording` has "calls": [first, last], and the trial's has "ends":
     * the last call of each step. */
    struct bf_trial *steps;
    size_t step_count;
    char *name; /* of a step */

    /* Not the judge's: bench/diagnosis reads these from a finished trial's files. */
    double turns;
    double peak_context_tokens;
    struct bf_strings failed_tests; /* may be only the first of them */
    double failed_test_count;
    struct bf_flag *flags;
    size_t flag_count;
    char *diagnosis_problem; /* what could not be read */
};

extern const struct bf_shape bf_trial_shape, bf_trial_step_shape;
extern const char *const bf_outcome_names[];

#define BF_TRIAL BF_AUTO(bf_trial_free) struct bf_trial
void bf_trial_free(struct bf_trial *trial);
/* Whether it came to a pass, a failure or an error. */
bool bf_trial_finished(const struct bf_trial *trial);
/* Adds each blob that its files and its steps' name. */
void bf_trial_blobs(const struct bf_trial *trial, struct bf_strings *blobs);
/* Whether it lacks that file only because it was imported without. */
bool bf_trial_lost_file(const struct bf_trial *trial, const char *name);
/* Whether it was cancelled because its arm stopped, while the run's other arms could go on. */
bool bf_trial_is_of_stopped_arm(const struct bf_trial *trial);
/* Absent unless it has finished. */
enum bf_race_result bf_trial_race_result(const struct bf_trial *trial);
/* Whether it is an error that an agent can bring about, and so must not earn it a second try. */
bool bf_trial_error_is_final(const struct bf_trial *trial);

/* The index of the step of that name or number. Fails with BF_EINPUT and the names. */
int bf_trial_find_step(const struct bf_trial *trial, const char *name, struct bf_err *err);
/* Makes that step stand for its trial: its verdict, figures and files replace the trial's, and its
 * name is set. Returns the step's index. With a NULL name it does nothing, and returns 0. */
int bf_trial_narrow(struct bf_trial *trial, const char *step, struct bf_err *err);

/* The trial is valid only during the call. */
typedef void bf_trial_visit(void *context, const struct bf_trial *trial);
/* From its start to its end, or the agent's time where those are not known. */
double bf_trial_seconds(const struct bf_trial *trial);
/* Whether it waited for a CPU for long enough to change its outcome. */
bool bf_trial_was_starved(const struct bf_trial *trial);
