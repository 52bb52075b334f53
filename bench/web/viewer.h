/* What `boxfleet ui` serves on loopback: the routes of a scheduler that the pages need, and no
 * others.
 *
 * The browser never has the scheduler's token. It has a secret of this viewer's, from the fragment
 * of the link, and sends it as a bearer. There is no cookie and no CORS header, so another site has
 * nothing to ride on; a foreign Host or Origin is refused besides. Call all of this on the loop. */
#pragma once

#include "base/http_server.h"
#include "proto/token.h"

/* Resumes the run and returns 0, or -1. It is called on a pool thread, and may block. */
typedef int bf_viewer_resume(void *context, const char *run, struct bf_err *err);

struct bf_viewer_setup {
    const struct bf_address *scheduler; /* must outlive the viewer */
    int port;                           /* 0 for a free one */
    bf_viewer_resume *resume;           /* only the user's own process has the run's keys */
    void *context;
};

struct bf_viewer;

struct bf_viewer *bf_viewer_start(uv_loop_t *loop, const struct bf_viewer_setup *setup,
                                  struct bf_err *err);
/* With the secret. The caller frees it. */
char *bf_viewer_link(const struct bf_viewer *viewer);
/* Closes all that it has on the loop. Free it once the loop has ended. */
void bf_viewer_stop(struct bf_viewer *viewer);
void bf_viewer_free(struct bf_viewer *viewer);
