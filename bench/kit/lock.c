#include "bench/kit/lock.h"

#include "base/embedded.h"
#include "base/files.h"
#include "base/hash.h"
#include "base/log.h"
#include "base/text.h"
#include "base/units.h"

#include <string.h>
#include <sys/utsname.h>

extern const struct bf_embedded bf_kit_locks[];

/* Of the keys that choose packages. A mirror's address or a shorter kit keeps the lock. */
static char *recipe_digest(const struct bf_kit_recipe *recipe)
{
    struct bf_kit_recipe chooses = *recipe;
    chooses.url = chooses.git = NULL;
    chooses.remove = (struct bf_strings){0};
    BF_FREE char *text = bf_record_print(&bf_kit_recipe_shape, &chooses);
    return bf_format("%.16s", bf_sha256(text, strlen(text)).hex);
}

/* This machine's array in a lock file, which is first emptied if it is another recipe's. */
static cJSON *own_locks(cJSON *file, const struct bf_kit_recipe *recipe)
{
    BF_FREE char *digest = recipe_digest(recipe);
    cJSON *machines = bf_json_get(file, "machines");
    if (!bf_same(bf_json_text(file, "recipe"), digest) || !cJSON_IsObject(machines)) {
        bf_json_set_text(file, "recipe", digest);
        machines = bf_json_set(file, "machines", cJSON_CreateObject());
    }
    struct utsname host = {0};
    uname(&host);
    cJSON *locks = bf_json_get(machines, host.machine);
    return cJSON_IsArray(locks) ? locks : bf_json_set(machines, host.machine, cJSON_CreateArray());
}

static cJSON *read_file(const char *path, struct bf_err *err)
{
    if (path == NULL || !bf_is_file(path))
        return cJSON_CreateObject();
    BF_BUFFER text = {0};
    if (bf_file_read_text(path, BF_DOCUMENT_MAX_BYTES * 4, &text, err) < 0)
        return NULL;
    BF_JSON *file = bf_json_parse(bf_buffer_text(&text), text.length, err);
    if (file == NULL) {
        bf_wrap(err, "%s is not a kit's lock file, so restore it or move it away", path);
        return NULL;
    }
    if (bf_json_text(file, "recipe") != NULL)
        return BF_TAKE(file);
    bf_err_set(err, BF_EINPUT, "%s is not a kit's lock file; restore it, or move it away", path);
    return NULL;
}

static void copy_locks(cJSON *file, const struct bf_kit_recipe *recipe, cJSON *into)
{
    const cJSON *locks = own_locks(file, recipe), *lock;
    cJSON_ArrayForEach(lock, locks) {
        if (bf_kit_is_word(bf_json_text(lock, "version")))
            cJSON_AddItemToArray(into, cJSON_Duplicate(lock, true));
    }
}

cJSON *bf_kit_locks_read(const struct bf_kit_recipe *recipe, struct bf_err *err)
{
    BF_JSON *own = read_file(recipe->lock_file, err);
    if (own == NULL)
        return NULL;
    cJSON *locks = cJSON_CreateArray();
    for (const struct bf_embedded *each = bf_kit_locks; each->name != NULL; each++) {
        BF_JSON *file = bf_json_parse(each->data, each->size, err);
        if (file != NULL)
            copy_locks(file, recipe, locks);
    }
    copy_locks(own, recipe, locks);
    return locks;
}

const cJSON *bf_kit_locks_find(const cJSON *locks, const char *version)
{
    const cJSON *found = NULL, *lock;
    cJSON_ArrayForEach(lock, locks) {
        if (version == NULL || bf_same(version, bf_json_text(lock, "version")))
            found = lock;
    }
    return found;
}

int bf_kit_locks_add(const struct bf_kit_recipe *recipe, const cJSON *lock, struct bf_err *err)
{
    if (recipe->lock_file == NULL || lock == NULL)
        return 0;
    BF_JSON *known = bf_kit_locks_read(recipe, err);
    BF_JSON *file = known != NULL ? read_file(recipe->lock_file, err) : NULL;
    if (file == NULL)
        return -1;
    if (bf_kit_locks_find(known, bf_json_text(lock, "version")) != NULL)
        return 0;
    cJSON_AddItemToArray(own_locks(file, recipe), cJSON_Duplicate(lock, true));
    BF_FREE char *printed = cJSON_Print(file);
    BF_FREE char *text = bf_format("%s\n", printed);
    if (bf_file_replace(recipe->lock_file, text, strlen(text), 0644, err) < 0)
        return -1;
    bf_log(BF_INFO, "wrote %s; keep it with the harness file, so that others get the same kit",
           recipe->lock_file);
    return 0;
}
