/* The inside of a supply. For this room only. */
#pragma once

#include "worker/cache/item.h"

enum stage { STAGE_BASE, STAGE_IMAGE, STAGE_TREES, STAGE_DONE, STAGE_ORIGINALS };

struct bf_search {
    char *dir;
    struct bf_strings paths;
    struct bf_item *item;
    char *folder; /* the item's */
    char *image;
    char *found;
    int64_t bytes;
    bf_originals_done *done;
    void *context;
    bool on_thread;
};

struct bf_supply {
    struct bf_cache *cache;
    struct bf_needs needs;
    struct bf_provisions *provisions;
    bf_supply_done *done;
    void *context;
    bool is_hint;
    bool may_fetch;
    bool released;

    enum stage stage; /* the next */
    struct bf_timer *turn;
    struct bf_pin *pins;
    size_t awaited;
    bool failed;
    struct bf_err err;
    struct bf_item *image_item;
    struct bf_search search;
};

/* Pins an item, and waits for it unless it is ready. */
struct bf_item *bf_supply_want(struct bf_supply *supply, enum bf_item_type type, const char *name,
                               struct bf_wish wish);
/* Goes through as many stages as need no wait. The context is the supply. */
void bf_supply_take_turn(void *context);

/* Goes on with a search for originals once its item is ready. */
void bf_supply_search(struct bf_supply *supply);
void bf_search_clear(struct bf_search *search);
