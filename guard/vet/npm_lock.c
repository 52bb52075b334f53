/* package-lock.json, in each of its three versions. */
#include "guard/vet/manifests.h"

#include "base/files.h"
#include "base/json.h"
#include "base/text.h"

#include <string.h>

/* A registry keeps a package's files at .../NAME/-/FILE, but for those that leave out the dash. */
static bool is_from_registry(const char *name, const char *resolved)
{
    BF_FREE char *folder = bf_format("%s/", bf_path_name(name));
    return bf_starts_with(resolved, "http") && strstr(resolved, folder) != NULL &&
           (strstr(resolved, "/-/") != NULL || strstr(resolved, "/download/") != NULL);
}

static void add(const struct bf_manifest_reader *reader, const char *path, const char *name,
                const cJSON *entry)
{
    if (bf_json_flag(entry, "link") || bf_json_flag(entry, "inBundle") ||
        bf_json_flag(entry, "bundled") || !bf_manifest_has_room(reader, path, 0))
        return;
    const char *spec = bf_json_text(entry, "version");
    const char *resolved = bf_json_text(entry, "resolved");
    if (spec == NULL)
        spec = "";
    if (resolved != NULL && *resolved != '\0' && !bf_starts_with(spec, "npm:") &&
        !is_from_registry(name, resolved))
        spec = resolved;
    BF_DEPENDENCY dependency = {.locked = true};
    struct bf_err err;
    int found = bf_npm_spec_parse(name, spec, &dependency, &err);
    if (found < 0)
        bf_problems_fault(reader->problems, path, 0, "%s", err.msg);
    else if (found > 0)
        bf_manifest_found(reader, path, 0, &dependency);
}

/* A key is where the package is installed. Those outside node_modules are the project's own. */
static void read_places(const struct bf_manifest_reader *reader, const char *path,
                        const cJSON *packages)
{
    static const char folder[] = "node_modules/";
    const cJSON *entry;
    cJSON_ArrayForEach(entry, packages) {
        const char *name = entry->string;
        for (const char *inner; (inner = strstr(name, folder)) != NULL;)
            name = inner + strlen(folder);
        const char *real = bf_json_text(entry, "name"); /* if it is installed under an alias */
        if (name != entry->string)
            add(reader, path, real != NULL ? real : name, entry);
    }
}

static void read_tree(const struct bf_manifest_reader *reader, const char *path,
                      const cJSON *parent)
{
    const cJSON *packages = bf_json_get(parent, "dependencies");
    for (const cJSON *entry = cJSON_IsObject(packages) ? packages->child : NULL; entry != NULL;
         entry = entry->next) {
        add(reader, path, entry->string, entry);
        read_tree(reader, path, entry);
    }
}

void bf_npm_lock_read(const struct bf_manifest_reader *reader, const char *path, const char *text)
{
    struct bf_err err;
    BF_JSON *lock = bf_json_parse(text, strlen(text), &err);
    if (lock == NULL)
        bf_problems_fault(reader->problems, path, 0, "%s", err.msg);
    else if (cJSON_IsObject(bf_json_get(lock, "packages")))
        read_places(reader, path, bf_json_get(lock, "packages"));
    else if (bf_json_get(lock, "lockfileVersion") != NULL)
        read_tree(reader, path, lock);
    else
        bf_problems_fault(reader->problems, path, 0,
                          "this is not an npm lock file; generate it again");
}
