#include "guard/vet/manifests.h"

#include "base/json.h"
#include "base/text.h"
#include "guard/vet/url.h"

#include <string.h>

static bool is_local(const char *spec)
{
    static const char *const prefixes[] = {
        "file:", "link:", "workspace:", "portal:", ".", "/", "~/"};
    for (size_t i = 0; i < BF_COUNT(prefixes); i++)
        if (bf_starts_with(spec, prefixes[i]))
            return true;
    return false;
}

/* Three numbers, and perhaps a pre-release. "1.2" is a range to npm. */
static bool is_exact(const char *version)
{
    for (int part = 0; part < 3; part++) {
        size_t digits = strspn(version, "0123456789");
        if (digits == 0 || (part < 2 && version[digits] != '.'))
            return false;
        version += digits + (part < 2);
    }
    return strpbrk(version, " |") == NULL;
}

int bf_npm_spec_parse(const char *name, const char *spec, struct bf_dependency *out,
                      struct bf_err *err)
{
    /* In "alias": "npm:real@1.0.0", the real name is the one that is installed. */
    BF_FREE char *real = NULL;
    if (bf_starts_with(spec, "npm:") && spec[strlen("npm:")] != '\0') {
        spec += strlen("npm:");
        name = real = bf_strndup(spec, 1 + strcspn(spec + 1, "@"));
        spec += strlen(real) + (spec[strlen(real)] == '@');
    }
    out->ecosystem = BF_NPM;
    out->name = bf_package_name(BF_NPM, name);
    if (out->name == NULL)
        return bf_fail(err, BF_EINPUT, "\"%.100s\" is not the name of an npm package", name);
    if (is_local(spec))
        return 0;
    const char *version = spec + strspn(spec, "=v ");
    if (strchr(spec, '/') != NULL || bf_starts_with(spec, "gist:"))
        out->url = bf_url_shown(spec);
    else if (is_exact(version))
        out->pin = bf_strndup(version, strcspn(version, "+"));
    return 1;
}

static void read_section(const struct bf_manifest_reader *reader, const char *path,
                         const cJSON *section)
{
    if (section != NULL && !cJSON_IsObject(section)) {
        bf_problems_fault(reader->problems, path, 0,
                          "%s is not an object; write {\"NAME\": \"VERSION\"}", section->string);
        return;
    }
    const cJSON *item;
    cJSON_ArrayForEach(item, section) {
        if (!bf_manifest_has_room(reader, path, 0))
            return;
        BF_DEPENDENCY dependency = {0};
        struct bf_err err;
        const char *spec = cJSON_IsString(item) ? item->valuestring : "";
        int found = bf_npm_spec_parse(item->string, spec, &dependency, &err);
        if (found < 0)
            bf_problems_fault(reader->problems, path, 0, "%s", err.msg);
        else if (found > 0)
            bf_manifest_found(reader, path, 0, &dependency);
    }
}

void bf_package_json_read(const struct bf_manifest_reader *reader, const char *path,
                          const char *text)
{
    static const char *const sections[] = {"dependencies", "devDependencies",
                                           "optionalDependencies", "peerDependencies"};
    struct bf_err err;
    BF_JSON *package = bf_json_parse(text, strlen(text), &err);
    if (package == NULL)
        bf_problems_fault(reader->problems, path, 0, "%s", err.msg);
    else if (!cJSON_IsObject(package) || bf_json_get(package, "lockfileVersion") != NULL)
        bf_problems_fault(reader->problems, path, 0, "this is not a package.json; name that file");
    else
        for (size_t i = 0; i < BF_COUNT(sections); i++)
            read_section(reader, path, bf_json_get(package, sections[i]));
}
