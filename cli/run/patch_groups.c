#include "cli/run/patch_groups.h"

#include "base/table.h"
#include "base/text.h"
#include "base/units.h"

#include <math.h>
#include <uthash.h>

enum { SHOWN_FOR_A_TASK = 10 };

struct bf_patch_group {
    char *key; /* the task and the patch's blob */
    char *task;
    char *example; /* a trial that passed with it */
    struct bf_strings arms;
    int64_t bytes;
    size_t passed;
    size_t judged;
    UT_hash_handle hh;
};

void bf_patch_groups_add(struct bf_patch_groups *groups, const struct bf_trial *trial)
{
    if ((trial->outcome != BF_PASS && trial->outcome != BF_FAIL) || isnan(trial->patch_bytes))
        return;
    const char *blob = bf_json_text(bf_json_get(trial->files, "patch"), "blob");
    BF_FREE char *key = bf_format("%s/%s", trial->task, blob != NULL ? blob : "");
    struct bf_patch_group *group = NULL;
    HASH_FIND_STR(groups->by_key, key, group);
    if (group == NULL) {
        group = BF_NEW(struct bf_patch_group);
        group->key = BF_TAKE(key);
        group->task = bf_strdup(trial->task);
        group->bytes = (int64_t)trial->patch_bytes;
        HASH_ADD_KEYPTR(hh, groups->by_key, group->key, strlen(group->key), group);
    }
    group->judged++;
    if (trial->outcome == BF_PASS && group->passed++ == 0)
        group->example = bf_strdup(trial->id);
    if (!bf_strings_has(&group->arms, trial->arm))
        bf_strings_add(&group->arms, trial->arm);
}

static int compare(const struct bf_patch_group *a, const struct bf_patch_group *b)
{
    int by_task = strcmp(a->task, b->task);
    return by_task != 0 ? by_task : (a->bytes > b->bytes) - (a->bytes < b->bytes);
}

static void add_row(const struct bf_patch_group *group, struct bf_table *table)
{
    BF_FREE char *arms = bf_strings_join(&group->arms, ", ");
    bf_table_cell(table, "%s", group->task);
    bf_table_cell(table, "%s", group->bytes > 0 ? bf_show_size(group->bytes).text : "no change");
    bf_table_cell(table, "%zu of %zu", group->passed, group->judged);
    bf_table_cell(table, "%s", arms);
    bf_table_cell(table, "%s", group->example);
}

void bf_patch_groups_print(struct bf_patch_groups *groups)
{
    HASH_SORT(groups->by_key, compare);
    BF_TABLE table = {.align = "lrrll"};
    bf_table_heading(&table, "task|size|passed|made by|trial");
    const struct bf_patch_group *previous = NULL;
    size_t passing = 0;
    size_t rank = 0;
    for (const struct bf_patch_group *group = groups->by_key; group != NULL;
         group = group->hh.next) {
        if (group->passed == 0)
            continue;
        rank = previous != NULL && bf_same(previous->task, group->task) ? rank + 1 : 0;
        if (rank < SHOWN_FOR_A_TASK)
            add_row(group, &table);
        previous = group;
        passing++;
    }
    size_t different = HASH_COUNT(groups->by_key);
    (void)printf("\n%zu different patch%s, of which %zu passed%s\n", different,
                 different == 1 ? "" : "es", passing, passing > 0 ? "; the smallest first:" : ".");
    if (passing == 0)
        return;
    bf_table_print(&table, stdout);
    (void)puts("To apply one: boxfleet patch TRIAL > fix.patch && boxfleet apply fix.patch DIR");
}

void bf_patch_groups_free(struct bf_patch_groups *groups)
{
    struct bf_patch_group *group = NULL;
    struct bf_patch_group *next = NULL;
    HASH_ITER(hh, groups->by_key, group, next) {
        HASH_DEL(groups->by_key, group);
        bf_strings_free(&group->arms);
        free(group->key);
        free(group->task);
        free(group->example);
        free(group);
    }
}
