/* Three-way merges, for a project that has changed since a patch was made. Blocks. */
#pragma once

#include "base/process.h"
#include "project/patch.h"

/* Puts into the repository each file as the patch expects it, where that can be found: in the
 * project's history, or in the patch's snapshot. `git apply --3way` can then merge it. */
int bf_merge_find_bases(const struct bf_patch *patch, const char *project, const char *repository,
                        struct bf_err *err);
/* Fails with what `git apply` said as it failed: with BF_ECONFLICT if the patch does not fit.
 * `place` names what it was applied to, and `cure` ends the message. */
int bf_merge_conflict(const struct bf_patch *patch, const struct bf_process *git, const char *place,
                      const char *cure, struct bf_err *err);
