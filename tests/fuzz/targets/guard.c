/* What the guards read: patches, lists of packages, an index's answers and agents' settings. */
#include "fuzz.h"

#include "base/blanker.h"
#include "base/blob.h"
#include "base/files.h"
#include "base/text.h"
#include "guard/audit/audit.h"
#include "guard/secret_archive.h"
#include "guard/secret_content.h"
#include "guard/secrets.h"
#include "guard/vet/folders.h"
#include "guard/vet/url.h"
#include "guard/vet/verdict.h"
#include "project/added_packages.h"
#include "project/git.h"

#include <string.h>

static const int64_t now_ms = 1800000000000;

/* A name goes into an index's URL. */
static void check_dependencies(const struct bf_dependencies *list)
{
    for (size_t i = 0; i < list->count; i++) {
        const struct bf_dependency *item = &list->items[i];
        BF_FREE char *name = bf_package_name(item->ecosystem, item->name);
        assert(item->url != NULL || bf_same(name, item->name));
    }
}

static void check_path(const char *path)
{
    assert(path == NULL || (bf_is_entry_name(path) && !bf_is_in_git_folder(path)));
}

static bool fuzz_patch(const char *input, size_t length)
{
    fuzz_put("patch", input, length);
    BF_PATCH patch = {0};
    struct bf_err err;
    if (bf_patch_load("patch", &patch, &err) < 0)
        return false;
    for (size_t i = 0; i < patch.count; i++) {
        check_path(patch.files[i].old_path);
        check_path(patch.files[i].new_path);
        bf_patch_file_risk(&patch.files[i]);
    }
    BF_DEPENDENCIES added = {0};
    BF_PROBLEMS problems = {0};
    bf_patch_added_packages(&patch, NULL, NULL, &added, &problems);
    check_dependencies(&added);
    return true;
}

/* The first part is the file itself; the second is more.txt and every lock file. */
static int read_part(void *context, const char *path, BF_UNUSED size_t max_bytes,
                     struct bf_buffer *text, struct bf_err *err)
{
    bool is_first = bf_is_manifest(path) && !bf_ends_with(path, ".txt") && path[0] != '.';
    if (!is_first && !bf_same(path, "more.txt") && strstr(path, "lock") == NULL)
        return bf_fail(err, BF_EMISSING, "no such file");
    *text = fuzz_part(context, strlen(context), !is_first);
    return 0;
}

static bool read_manifest(const char *path, const char *input)
{
    BF_DEPENDENCIES found = {0};
    BF_PROBLEMS problems = {0};
    bf_manifest_read(&(struct bf_manifest_reader){read_part, (void *)input, &found, &problems},
                     path);
    check_dependencies(&found);
    return problems.faults == 0;
}

static bool fuzz_requirements(const char *input, BF_UNUSED size_t length)
{
    return read_manifest("requirements.in", input);
}

static bool fuzz_pyproject(const char *input, BF_UNUSED size_t length)
{
    return read_manifest("pyproject.toml", input);
}

static bool fuzz_package_json(const char *input, BF_UNUSED size_t length)
{
    return read_manifest("package.json", input);
}

static bool fuzz_pipfile(const char *input, BF_UNUSED size_t length)
{
    return read_manifest("Pipfile", input) || read_manifest("Pipfile.lock", input);
}

static bool fuzz_python_lock(const char *input, BF_UNUSED size_t length)
{
    return read_manifest("uv.lock", input);
}

static bool fuzz_npm_lock(const char *input, BF_UNUSED size_t length)
{
    return read_manifest("package-lock.json", input);
}

/* A workspace's pyproject.toml, package.json and pnpm-workspace.yaml, and a member's two files. */
static bool fuzz_workspace(const char *input, size_t length)
{
    static const char *const paths[] = {"ws/pyproject.toml",      "ws/package.json",
                                        "ws/pnpm-workspace.yaml", "ws/a/pyproject.toml",
                                        "ws/a/package.json",      NULL};
    fuzz_put_parts(input, length, paths);
    BF_DEPENDENCIES found = {0};
    BF_PROBLEMS problems = {0};
    bf_manifests_read_path(&(struct bf_manifest_reader){.found = &found, .problems = &problems},
                           "ws");
    check_dependencies(&found);
    return problems.count == 0;
}

static bool judge(enum bf_ecosystem ecosystem, const struct bf_listing *listing)
{
    struct bf_dependency wanted = {.ecosystem = ecosystem, .name = "requests", .pin = "1.0.0"};
    struct bf_vet_verdict verdict = {0};
    bf_vet_judge(&wanted, listing, now_ms, &verdict);
    bf_strings_free(&verdict.reasons);
    for (size_t i = 0; i < listing->count; i++) {
        /* The index's password may go only to the index. */
        BF_FREE char *url = bf_url_resolve("https://u:pw@index.test/x/", listing->files[i].link);
        assert(url == NULL || strstr(listing->files[i].link, "pw") != NULL ||
               strstr(url, "u:pw@") == NULL || bf_starts_with(url, "https://u:pw@index.test"));
    }
    return listing->count > 0;
}

static bool fuzz_listing(const char *input, size_t length)
{
    struct bf_err err;
    bf_pypi_metadata_source(input);
    BF_LISTING pypi = {0};
    if (bf_pypi_listing_parse("requests", input, length, &pypi, &err) == 0 && judge(BF_PYPI, &pypi))
        return true;
    BF_LISTING npm = {0};
    BF_BUFFER text = {0};
    bf_buffer_add(&text, input, length);
    BF_JSON *document = bf_npm_listing_parse(text.data, length, &npm, &err);
    return document != NULL && judge(BF_NPM, &npm);
}

static bool fuzz_audit(const char *input, size_t length)
{
    static const char *const paths[] = {
        "audited/AGENTS.md",           "audited/.claude/settings.json",
        ".codex/config.toml",          ".codex/rules/default.rules",
        ".dsh/settings.yaml",          ".dsh/cordis.patch.yml",
        "etc/codex/requirements.toml", NULL};
    fuzz_put("audited/.env", "", 0);
    fuzz_put_parts(input, length, paths);
    if (fuzz_leads_outside(BF_YAML, ".dsh/cordis.patch.yml"))
        return false;
    BF_AUDIT audit = {0};
    struct bf_err err;
    int status = bf_audit("audited", "etc", &audit, &err);
    assert(status == 0 && audit.grade.score >= 0 && audit.grade.score <= 10);
    return audit.harness_count == BF_AUDITED_HARNESSES;
}

/* A file's name, then its contents. Accepted if neither marks a secret. */
static bool fuzz_secrets(const char *input, size_t length)
{
    BF_BUFFER name = fuzz_part(input, length, 0);
    BF_BUFFER text = fuzz_part(input, length, 1);
    /* With no NUL after it, a read past the end is caught. */
    BF_FREE char *bytes = memcpy(bf_calloc(text.length + 1, 1), text.data, text.length + 1);
    bytes[text.length] = 'A';
    const char *found = bf_secret_in_bytes(bytes, text.length + 1, bf_is_settings_file(name.data));
    return !bf_is_secret_path(name.data) && found == NULL;
}

/* Accepted if it holds a secret, since only that shows that it was unpacked. */
static bool fuzz_secret_archive(const char *input, size_t length)
{
    BF_FILE *stream = fmemopen((void *)input, length, "r");
    return stream != NULL && bf_secret_in_archive(stream, (int64_t)length, "backup.gz") != NULL;
}

/* A secret's value, and a box's output. Where the output is cut into pieces must not matter. */
static bool fuzz_blanker(const char *input, size_t length)
{
    BF_BUFFER value = fuzz_part(input, length, 0);
    BF_BUFFER part = fuzz_part(input, length, 1);
    const char *text = bf_buffer_text(&part);
    BF_AUTO(bf_blanker_drop) struct bf_blanker *blanker = bf_blanker_new(BF_BLANK);
    bf_blanker_add(blanker, "API_KEY", bf_buffer_text(&value));
    BF_FREE char *whole = bf_blanker_text(blanker, text);
    BF_BUFFER pending = {0};
    BF_BUFFER pieced = {0};
    size_t half = strlen(text) / 2;
    bf_buffer_add(&pending, text, half);
    bf_blanker_pass(blanker, &pending, false, &pieced);
    bf_buffer_add_text(&pending, text + half);
    bf_blanker_pass(blanker, &pending, true, &pieced);
    assert(bf_same(whole, bf_buffer_text(&pieced)));
    return !bf_same(whole, text);
}

const struct fuzz_target guard_targets[] = {{"secret_archive", fuzz_secret_archive},
                                            {"blanker", fuzz_blanker},
                                            {"patch", fuzz_patch},
                                            {"requirements", fuzz_requirements},
                                            {"pyproject", fuzz_pyproject},
                                            {"package_json", fuzz_package_json},
                                            {"pipfile", fuzz_pipfile},
                                            {"python_lock", fuzz_python_lock},
                                            {"npm_lock", fuzz_npm_lock},
                                            {"workspace", fuzz_workspace},
                                            {"listing", fuzz_listing},
                                            {"audit", fuzz_audit},
                                            {"secrets", fuzz_secrets},
                                            {0}};
