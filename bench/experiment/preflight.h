/* The jobs that come before a run, so that no arm spends where it could not succeed. They try each
 * kit on the run's first images, --verify on each untouched project, and the images of
 * separate verifiers and their sidecars. */
#pragma once

#include "bench/run/manifest.h"
#include "proto/job.h"
#include "proto/result.h"

/* Adds them to a submission that has its group, and the secrets of bf_secrets_for_verifiers. */
void bf_preflight_plan(const struct bf_manifest *manifest, struct bf_submission *submission);
/* The name of the step that a job is there to try. */
const char *bf_preflight_step(const struct bf_job *job, const struct bf_result *result);
/* Whether the arm has a kit's probe, or files, to try. */
bool bf_preflight_tries(const struct bf_arm *arm);
/* Whether an arm would pay for work that only a verifier with images of its own can judge. */
bool bf_preflight_tries_images(const struct bf_manifest *manifest);
/* Fails, with BF_EINPUT, only if that step ran and ended badly, or a verifier's image cannot be
 * had. Logs what is merely doubtful. */
int bf_preflight_judge(const struct bf_submission *submission, const struct bf_job *job,
                       const struct bf_result *result, struct bf_err *err);
