/* Makes branches in a project from a patch, and leaves its working tree and index alone. The
 * commits are checked in a repository of our own before any enters the project's. Blocks. */
#pragma once

#include "project/patch.h"
#include "project/tally.h"

struct bf_branch {
    char *name;
    char *id;
    struct bf_strings commits; /* "ID SUBJECT" of those that are new to the project, newest first */
    struct bf_patch changes;   /* of those together; only for showing */
};

struct bf_branching {
    char *folder;     /* of the repository, from the project's top; NULL for that itself */
    char *history;    /* the project's .git */
    char *repository; /* ours, which is removed when this is freed */
    struct bf_buffer pack;
    struct bf_tally ignored; /* new files that were left out of a commit that we made */
    struct bf_branch *branches;
    size_t count;
    struct bf_branching *next; /* in another of the project's repositories */
};

#define BF_BRANCHING BF_AUTO(bf_branching_free) struct bf_branching
void bf_branching_free(struct bf_branching *branching);

/* The patch's first tip becomes `name`, and each other `name`-ITS_NAME, in each repository. A patch
 * with no commits becomes one, on top of HEAD, without the new files that .gitignore ignores.
 * Changes nothing yet. Fails with BF_ECONFLICT if a name is taken, or the project lacks what the
 * commits follow. */
int bf_branching_plan(const struct bf_patch *patch, const char *project, const char *name,
                      struct bf_branching *branching, struct bf_err *err);
/* Makes all the branches of a repository, or none. */
int bf_branching_make(const struct bf_branching *branching, struct bf_err *err);
