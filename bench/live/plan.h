/* A live box as a job: the same images, snapshots and network rules as a trial's box, and no steps
 * but the one that notes where its patch starts. */
#pragma once

#include "proto/job.h"

/* Reads the body of POST /v1/boxes into a submission whose group and only job are both `id`.
 * Fails with BF_EINPUT. The caller frees the submission, also after a failure. */
int bf_live_plan(const cJSON *body, const char *id, struct bf_submission *out, struct bf_err *err);
