/* A run's progress on stderr: a block that is drawn in place on a terminal, plain lines elsewhere.
 */
#pragma once

#include "bench/run/manifest.h"
#include "cli/run/tally.h"

/* Zeroed is the start. */
struct bf_run_progress {
    struct bf_run_tally tally;
    bool started; /* the first reading is in: what finishes from now on is news */
    size_t finished_at_start;
    int64_t start_ms;
    int lines_drawn;
    struct bf_strings arms_answered;              /* whose model has answered in a finished trial */
    struct bf_strings silent_arms, silent_trials; /* in step: first answers with no tool call */
    char *waiting;                                /* as last told in a plain line */
    struct bf_strings noticed; /* "KIND ARM" of the notices that were told in lines */
    int64_t waits_told_at;
};

/* A bf_trial_visit, with the progress as its context. */
void bf_run_progress_see(void *context, const struct bf_trial *trial);
/* Warns of the arms in `silent_arms`, unless their harness offers the model no tools. */
void bf_run_progress_warn_of_no_tools(struct bf_run_progress *progress,
                                      const struct bf_manifest *manifest);
/* Call it after each reading, with the run's status. */
void bf_run_progress_show(struct bf_run_progress *progress, const cJSON *status);
/* Takes the block away, so that a message can be written. */
void bf_run_progress_clear(struct bf_run_progress *progress);
void bf_run_progress_free(struct bf_run_progress *progress);
