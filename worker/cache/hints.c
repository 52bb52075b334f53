/* Fetching ahead: a hint is a supply that no box waits for, and that lets go once it is ready. */
#include "worker/cache/supply.h"

#include <utlist.h>

enum { MAX_HINTS_FETCHING = 2 };

/* A hint owns what a box's supply borrows. */
struct bf_hint {
    struct bf_supply *supply;
    char *group;
    struct bf_template template;
    cJSON *secrets;
    struct bf_provisions provisions;
    struct bf_hint *next;
};

static void end_hint(void *context, BF_UNUSED const struct bf_err *err)
{
    struct bf_hint *hint = context;
    LL_DELETE(hint->supply->cache->hints, hint);
    bf_supply_release(hint->supply);
    free(hint->group);
    bf_record_free(&bf_template_shape, &hint->template);
    cJSON_Delete(hint->secrets);
    bf_record_free(&bf_provisions_shape, &hint->provisions);
    free(hint);
}

void bf_cache_hint(struct bf_cache *cache, const struct bf_needs *needs)
{
    if (cache->winding_down)
        return;
    size_t fetching = 0;
    for (const struct bf_hint *other = cache->hints; other != NULL; other = other->next)
        fetching += other->supply->awaited > 0;
    struct bf_hint *hint = BF_NEW(struct bf_hint);
    hint->group = bf_strdup(needs->group);
    hint->secrets = cJSON_Duplicate(needs->secrets, true);
    bf_record_copy(&bf_template_shape, needs->template, &hint->template);
    struct bf_needs own = {
        .group = hint->group, .template = &hint->template, .secrets = hint->secrets};
    hint->supply = bf_supply_start(cache, &own, &hint->provisions, end_hint, hint);
    hint->supply->is_hint = true;
    hint->supply->may_fetch = fetching < MAX_HINTS_FETCHING && bf_cache_has_spare_room(cache);
    LL_PREPEND(cache->hints, hint);
    bf_timer_stop(hint->supply->turn);
    bf_supply_take_turn(hint->supply);
}

void bf_cache_wind_down(struct bf_cache *cache)
{
    cache->winding_down = true;
    while (cache->hints != NULL)
        end_hint(cache->hints, NULL);
}
