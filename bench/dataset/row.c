#include "bench/dataset/row.h"

#include "base/buffer.h"
#include "base/image_name.h"
#include "base/text.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#define ALPHANUMERIC "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"

enum { MAX_ID = 200 };

struct row_reader {
    const cJSON *json;
    const char *file;
    int line;
    struct bf_problems *problems;
    struct bf_swe_row *row;
};

void bf_swe_row_free(struct bf_swe_row *row)
{
    free(row->image);
    cJSON_Delete(row->for_grader);
    *row = (struct bf_swe_row){0};
}

static void fault(const struct row_reader *reader, const char *key, const char *what)
{
    bf_problems_fault(reader->problems, reader->file, reader->line, "%s %s", key, what);
}

/* A table's empty cell is exported as null or as "". */
static const cJSON *given(const struct row_reader *reader, const char *key)
{
    const cJSON *value = bf_json_get(reader->json, key);
    bool blank =
        cJSON_IsString(value) && value->valuestring[strspn(value->valuestring, " \t\r\n")] == '\0';
    return blank || cJSON_IsNull(value) ? NULL : value;
}

static const char *optional_text(const struct row_reader *reader, const char *key)
{
    const cJSON *value = given(reader, key);
    if (value != NULL && !cJSON_IsString(value))
        fault(reader, key, "must be text; put it in quotes");
    return cJSON_GetStringValue(value);
}

static const char *required_text(const struct row_reader *reader, const char *key)
{
    if (given(reader, key) == NULL)
        fault(reader, key, "is missing or empty; add it, or leave the row out with --skip-broken");
    return optional_text(reader, key);
}

static void pass_texts(const struct row_reader *reader, const char *const *keys)
{
    for (; *keys != NULL; keys++)
        bf_json_set_text(reader->row->for_grader, *keys, required_text(reader, *keys));
}

/* A list or an object, which many exports hold as JSON inside a string. The caller frees it. */
static cJSON *nested(const struct row_reader *reader, const char *key)
{
    const cJSON *value = given(reader, key);
    struct bf_err ignored;
    return cJSON_IsString(value)
               ? bf_json_parse(value->valuestring, strlen(value->valuestring), &ignored)
               : cJSON_Duplicate(value, true);
}

static int pass_tests(const struct row_reader *reader, const char *key)
{
    BF_JSON *tests = nested(reader, key);
    bool all_names = cJSON_IsArray(tests);
    const cJSON *test = NULL;
    cJSON_ArrayForEach(test, tests)
        all_names &= cJSON_IsString(test);
    if (!all_names) {
        fault(reader, key, "must list the names of tests in JSON, as in [\"test_a.py::test_b\"]");
        return -1;
    }
    return cJSON_GetArraySize(bf_json_set(reader->row->for_grader, key, BF_TAKE(tests)));
}

static char *published_image(const char *id)
{
    BF_BUFFER name = {0};
    bf_buffer_add_text(&name, "swebench/sweb.eval.x86_64.");
    for (; *id != '\0'; id++) {
        if (bf_starts_with(id, "__")) {
            bf_buffer_add_text(&name, "_1776_");
            id++;
        } else {
            bf_buffer_printf(&name, "%c", tolower((unsigned char)*id));
        }
    }
    return bf_buffer_take(&name);
}

static void read_image(const struct row_reader *reader)
{
    static const char *const keys[] = {"image", "image_name", "docker_image"};
    for (size_t i = 0; i < BF_COUNT(keys) && reader->row->image == NULL; i++) {
        reader->row->image = bf_strdup(optional_text(reader, keys[i]));
        if (reader->row->image != NULL && !bf_is_image_name(reader->row->image))
            fault(reader, keys[i], "is not a valid image name; write one such as org/name:latest");
    }
}

static enum bf_row_family family_of(const struct row_reader *reader)
{
    if (given(reader, "eval_script") != NULL)
        return BF_SWEBENCH;
    if (given(reader, "install_config") != NULL)
        return BF_SWEREBENCH;
    const char *repo = bf_json_text(reader->json, "repo"), *image = reader->row->image;
    return (repo != NULL && bf_starts_with(repo, "swesmith/")) ||
                   (image != NULL && strstr(image, "swesmith") != NULL)
               ? BF_SWESMITH
               : BF_SWEBENCH_OLD;
}

static void pass_install_config(const struct row_reader *reader)
{
    BF_JSON *config = nested(reader, "install_config");
    if (given(reader, "language") != NULL && bf_json_get(config, "base_image_name") != NULL)
        fault(reader, "install_config",
              "is that of SWE-rebench V2, whose grader is in no package; use the Harbor tasks "
              "that are made from it");
    else if (bf_json_text(config, "test_cmd") == NULL || bf_json_text(config, "log_parser") == NULL)
        fault(reader, "install_config", "needs a test_cmd and a log_parser, both as text");
    else
        bf_json_set(reader->row->for_grader, "install_config", BF_TAKE(config));
}

static void refuse_assets(const struct row_reader *reader)
{
    BF_JSON *assets = nested(reader, "image_assets");
    if (cJSON_GetArraySize(bf_json_get(assets, "test_patch")) > 0 ||
        cJSON_GetArraySize(bf_json_get(assets, "patch")) > 0)
        fault(reader, "image_assets",
              "names files that the verifier would have to download, and it has no network; leave "
              "the row out with --skip-broken");
}

#define KEYS(...) ((const char *const[]){__VA_ARGS__, NULL})

static void read_family(const struct row_reader *reader)
{
    static const char *const names[] = {"swebench", "swebench-old", "swe-rebench", "swe-smith"};
    struct bf_swe_row *row = reader->row;
    bf_json_set_text(row->for_grader, "family", names[row->family]);
    switch (row->family) {
    case BF_SWEBENCH:
        pass_texts(reader, KEYS("eval_script", "log_parser", "eval_type"));
        bf_json_set_text(row->for_grader, "repo", optional_text(reader, "repo"));
        bf_json_set_text(row->for_grader, "version", bf_json_text(reader->json, "version"));
        break;
    case BF_SWEBENCH_OLD:
        pass_texts(reader, KEYS("repo", "version", "base_commit", "test_patch"));
        break;
    case BF_SWEREBENCH:
        pass_texts(reader, KEYS("repo", "base_commit", "test_patch"));
        pass_install_config(reader);
        break;
    case BF_SWESMITH:
        pass_texts(reader, KEYS("repo"));
        break;
    }
}

/* The name goes into an image's name and a command. */
static void read_id(const struct row_reader *reader)
{
    const char *id = reader->row->id = required_text(reader, "instance_id");
    if (id != NULL && (strspn(id, ALPHANUMERIC) == 0 || strlen(id) > MAX_ID ||
                       id[strspn(id, ALPHANUMERIC "._-")] != '\0'))
        fault(reader, "instance_id",
              "must be a letter or digit, then up to 199 of those or \". _ -\"; rename the row");
    bf_json_set_text(reader->row->for_grader, "instance_id", id);
}

static void read_commit(const struct row_reader *reader)
{
    struct bf_swe_row *row = reader->row;
    const char *commit = bf_json_text(reader->json, "base_commit");
    const char *script = bf_json_text(row->for_grader, "eval_script");
    if (commit == NULL || *commit == '\0' || row->family == BF_SWESMITH ||
        (script != NULL && strstr(script, commit) == NULL))
        return;
    row->commit = commit;
    if (strspn(commit, ALPHANUMERIC) == 0 || commit[strspn(commit, ALPHANUMERIC "._/-")] != '\0')
        fault(reader, "base_commit", "is not a commit hash; give its 40 digits");
}

int bf_swe_row_read(const cJSON *json, const char *file, int line, struct bf_swe_row *out,
                    struct bf_problems *problems)
{
    *out = (struct bf_swe_row){.for_grader = cJSON_CreateObject()};
    const struct row_reader reader = {json, file, line, problems, out};
    size_t faults = problems->faults;
    read_id(&reader);
    out->statement = required_text(&reader, "problem_statement");
    out->patch = optional_text(&reader, "patch");
    read_image(&reader);
    out->family = family_of(&reader);
    read_family(&reader);
    read_commit(&reader);
    refuse_assets(&reader);
    int to_mend = pass_tests(&reader, "FAIL_TO_PASS"),
        to_keep = pass_tests(&reader, "PASS_TO_PASS");
    if (to_mend == 0 && to_keep == 0)
        fault(&reader, "FAIL_TO_PASS", "names no test, so any work would pass; add the tests");
    if (out->image == NULL && out->id != NULL && out->family == BF_SWEBENCH_OLD)
        out->image = published_image(out->id);
    return problems->faults > faults ? -1 : 0;
}
