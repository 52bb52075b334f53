#include "scheduler/api/watch.h"

#include <uthash.h>
#include <utlist.h>

struct bf_watched {
    char *id;
    struct bf_watch *watches;
    bool firing; /* out of the table, so that new watches wait for the next change */
    UT_hash_handle hh;
};

static void free_watched(struct bf_watched *group)
{
    free(group->id);
    free(group);
}

void bf_watch_start(struct bf_http_api *api, struct bf_watch *watch, const char *group,
                    bf_callback *changed, void *context)
{
    if (watch->group != NULL)
        return;
    *watch = (struct bf_watch){.changed = changed, .context = context};
    HASH_FIND_STR(api->watched, group, watch->group);
    if (watch->group == NULL) {
        watch->group = BF_NEW(struct bf_watched);
        watch->group->id = bf_strdup(group);
        HASH_ADD_KEYPTR(hh, api->watched, watch->group->id, strlen(group), watch->group);
    }
    DL_APPEND(watch->group->watches, watch);
}

void bf_watch_stop(struct bf_http_api *api, struct bf_watch *watch)
{
    struct bf_watched *group = BF_TAKE(watch->group);
    if (group == NULL)
        return;
    DL_DELETE(group->watches, watch);
    if (group->watches == NULL && !group->firing) {
        HASH_DEL(api->watched, group);
        free_watched(group);
    }
}

void bf_api_group_changed(struct bf_http_api *api, const char *group)
{
    struct bf_watched *watched = NULL;
    HASH_FIND_STR(api->watched, group, watched);
    if (watched == NULL)
        return;
    HASH_DEL(api->watched, watched);
    watched->firing = true;
    while (watched->watches != NULL) {
        struct bf_watch *watch = watched->watches;
        bf_watch_stop(api, watch);
        watch->changed(watch->context);
    }
    free_watched(watched);
}
