/* What the results of a task's live box mean, by a trial's rules.
 *
 * Each call takes the box's document (plan.h) and `played`, the result that the box has sent or has
 * ended with. `verifiers` has an item for each request that the box has played: the result of the
 * verifier's job, or null. It may itself be NULL. */
#pragma once

#include "proto/job.h"

/* Adds the job `id`, if the verifier has a box of its own, and the outputs that it needs. */
int bf_live_plan_verifier(const cJSON *document, const cJSON *played, const char *id,
                          struct bf_submission *out, struct bf_err *err);
/* A Verdict of openapi.yaml on the latest step, or one whose outcome is "error". Blocks. */
cJSON *bf_live_judge(const cJSON *document, const char *blobs, const cJSON *played,
                     const cJSON *verifiers, struct bf_err *err);
/* A BoxTask of openapi.yaml. `played` may be NULL unless the document says has_steps. */
cJSON *bf_live_current_task(const cJSON *document, const cJSON *played, struct bf_err *err);
/* Makes the document's body one from which a fork goes on where the box is. */
int bf_live_note_progress(cJSON *document, const cJSON *played, const cJSON *verifiers,
                          struct bf_err *err);
