/* The packages that a patch adds to a project, or pins anew. Blocks. */
#pragma once

#include "guard/vet/dependencies.h"
#include "project/staging.h"

/* Compares the project's files with the staged ones. Without a staging, only the patch's own lines
 * are read, which is enough for requirements files and for files that it creates. */
void bf_patch_added_packages(const struct bf_patch *patch, const char *project,
                             const struct bf_staging *staging, struct bf_dependencies *added,
                             struct bf_problems *problems);
