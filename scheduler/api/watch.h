/* Waiting for a group to change. */
#pragma once

#include "scheduler/api/routes.h"

/* Part of whatever waits. Zeroed is not started. */
struct bf_watch {
    struct bf_watched *group;
    bf_callback *changed;
    void *context;
    struct bf_watch *prev, *next;
};

/* Calls `changed` once, after the next commit that touches the group or one of its jobs. Starting a
 * watch that is started changes nothing. */
void bf_watch_start(struct bf_http_api *api, struct bf_watch *watch, const char *group,
                    bf_callback *changed, void *context);
void bf_watch_stop(struct bf_http_api *api, struct bf_watch *watch);
