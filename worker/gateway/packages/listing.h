/* Judges a package by what the real index lists, and makes the box's copy of that listing, in which
 * every link leads back to the gateway. No I/O; any thread. */
#pragma once

#include "base/buffer.h"
#include "guard/vet/listing.h"

struct bf_indexed_package {
    enum bf_ecosystem ecosystem;
    char *name;
    char *url;       /* of the listing, with the index's credentials */
    bool is_allowed; /* by the user, whatever the vetting would say */
    struct bf_listing listing;
    char *objection; /* NULL if it passed */
    struct bf_indexed_package *prev, *next;
};

/* Fills in its listing and objection from the index's answer. If it passes, `body` becomes the
 * page for a box whose index is at this port. Fails if the answer cannot be read. */
int bf_indexed_package_judge(struct bf_indexed_package *package, struct bf_buffer *body, int port,
                             struct bf_err *err);
/* Takes NULL. */
void bf_indexed_package_free(struct bf_indexed_package *package);

/* Cuts NAME or NAME/-/FILE down to the name, in which a scope's slash may be encoded or not.
 * Returns the file, which points into the path, or NULL. */
const char *bf_npm_path_split(char *path);
