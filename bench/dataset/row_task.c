#include "bench/dataset/row_task.h"

#include "base/blob_writer.h"
#include "base/embedded.h"
#include "base/text.h"
#include "bench/dataset/objects.h"

#include <stdlib.h>
#include <string.h>

#define TESTBED "/testbed"

/* A row states no limits. The verifier's is the one of swebench's own harness. */
enum { AGENT_SECONDS = 3600, VERIFIER_SECONDS = 1800, PULL_SECONDS = 3600, CHECK_SECONDS = 120 };
#define BOX_MEMORY (4 * BF_GIB)

extern const struct bf_embedded bf_row_scripts[];

/* With a wrong image every trial would fail, so this makes it an error before the agent starts. */
static char *image_check(const struct bf_swe_row *row)
{
    const char *commit = row->commit != NULL ? row->commit : "HEAD";
    return bf_format("test -x /bin/bash && git --git-dir=" TESTBED "/.git cat-file -e %s || "
                     "{ echo 'the image needs bash, git, and the commit %s in " TESTBED
                     "'; exit 1; }",
                     commit, commit);
}

static void describe_box(const struct bf_swe_row *row, const char *image,
                         struct bf_environment *box)
{
    box->image.name = bf_strdup(image);
    box->image.timeout_seconds = PULL_SECONDS;
    box->limits = (struct bf_limits){.cpus = BF_DEFAULT_CPUS, .memory_bytes = BOX_MEMORY};
    box->workdir = bf_strdup(TESTBED);
    box->health_command = image_check(row);
    box->health_timeout_seconds = CHECK_SECONDS;
}

static void describe_task(const struct bf_swe_row *row, const char *image, struct bf_task *task)
{
    task->instruction = bf_text_utf8(row->statement, strlen(row->statement));
    task->agent.timeout_seconds = AGENT_SECONDS;
    task->verifier.timeout_seconds = VERIFIER_SECONDS;
    task->agent.user = bf_strdup("root");
    task->verifier.user = bf_strdup("root");
    task->separate_verifier = true;
    task->tests_interpreter = bf_strdup("/bin/sh");
    describe_box(row, image, &task->environment);
    describe_box(row, image, &task->verifier_environment);
}

void bf_row_task_load(const struct bf_listed_task *listed, const struct bf_overrides *overrides,
                      struct bf_draft *out)
{
    const char *file = listed->path;
    int line = listed->row.line;
    *out =
        (struct bf_draft){.task = {.name = bf_strdup(listed->name), .path = realpath(file, NULL)},
                          .folder = bf_format("%s:%d", file, line),
                          .config_path = bf_strdup(file),
                          .agent_lines = {.cpus = line, .memory = line},
                          .row = listed->row};
    struct bf_err err;
    BF_JSON *json = bf_object_at(file, listed->row, &err);
    if (json == NULL) {
        bf_problems_fault(&out->problems, NULL, 0, "%s", err.msg);
        return;
    }
    BF_SWE_ROW row = {0};
    bf_swe_row_read(json, file, line, &row, &out->problems);
    const char *image = overrides->image != NULL ? overrides->image : row.image;
    if (image == NULL)
        bf_problems_fault(&out->problems, file, line,
                          "the row has no image; name one under \"image\", pass --image, or leave "
                          "the row out with --skip-broken");
    if (row.patch == NULL && overrides->needs_solution)
        bf_problems_fault(&out->problems, file, line,
                          "the row has no patch, which the oracle needs; add one, or leave the row "
                          "out with --exclude-task");
    if (overrides->build)
        bf_problems_warn(&out->problems, file, line,
                         "--build finds no Dockerfile in a row, so the named image is used");
    if (out->problems.faults > 0)
        return;
    describe_task(&row, image, &out->task);
    bf_task_apply_overrides(overrides, &out->task);
    out->task.environment.image.build = out->task.verifier_environment.image.build = false;
    out->has_solution = row.patch != NULL;
    out->config_read = true;
}

int bf_row_task_read(const struct bf_draft *draft, cJSON **json, struct bf_swe_row *row,
                     struct bf_err *err)
{
    BF_PROBLEMS problems = {0};
    *json = bf_object_at(draft->config_path, draft->row, err);
    if (*json == NULL || bf_swe_row_read(*json, NULL, 0, row, &problems) < 0 ||
        !bf_same(row->id, draft->task.name))
        return bf_fail(err, BF_ECONFLICT, "%s changed while it was read; try again", draft->folder);
    return 0;
}

/* `files` has a name and a text for each, and ends in NULL. */
static int pack_texts(const char *blobs, const char *const *files, char **blob, struct bf_err *err)
{
    BF_BLOB_WRITER *writer = bf_blob_writer_new(blobs, NULL);
    for (; *files != NULL; files += 2) {
        mode_t mode = bf_ends_with(files[0], ".sh") ? 0755 : 0644;
        if (bf_blob_add_bytes(writer, files[0], mode, files[1], strlen(files[1]), err) < 0)
            return -1;
    }
    struct bf_blob packed;
    if (bf_blob_finish(writer, &packed, err) < 0)
        return -1;
    *blob = bf_strdup(packed.name.hex);
    return 0;
}

static const char *script(const char *name)
{
    return bf_embedded_find(bf_row_scripts, name)->data;
}

/* An image of SWE-smith serves all the bugs of a repository, so each box needs a build on it. */
static int build_on_branch(const char *id, const char *side, const char *blobs,
                           struct bf_image *image, struct bf_err *err)
{
    BF_FREE char *dockerfile = bf_format("FROM %s\nUSER 0\nCOPY branch.sh /tmp/branch.sh\n"
                                         "RUN sh /tmp/branch.sh %s %s && rm /tmp/branch.sh\n",
                                         image->name, id, side);
    bf_replace(&image->name, NULL);
    const char *files[] = {"Dockerfile", dockerfile, "branch.sh", script("branch.sh"), NULL};
    return pack_texts(blobs, files, &image->context, err);
}

static int pack_solution(const struct bf_swe_row *row, const char *blobs, char **blob,
                         struct bf_err *err)
{
    /* In SWE-smith the patch is the bug. */
    BF_FREE char *solve =
        bf_format("#!/bin/sh\ngit apply -v %1$s /solution/solution.patch ||\n"
                  "    patch --batch --forward --fuzz=5 -p1 %1$s -i /solution/solution.patch\n",
                  row->family == BF_SWESMITH ? "--reverse" : "");
    BF_FREE char *patch = bf_format("%s%s", row->patch, bf_ends_with(row->patch, "\n") ? "" : "\n");
    return pack_texts(blobs, (const char *[]){"solution.patch", patch, "solve.sh", solve, NULL},
                      blob, err);
}

int bf_row_task_pack(struct bf_draft *draft, const struct bf_swe_row *row, const char *blobs,
                     struct bf_err *err)
{
    static const char test[] =
        "#!/bin/sh\nexec " BF_GRADER_PATH "/bin/python /tests/grade.py /tests/row.json\n";
    struct bf_task *task = &draft->task;
    BF_FREE char *for_grader = bf_json_print(row->for_grader);
    const char *texts[] = {for_grader, task->instruction, row->patch, row->image};
    task->hash = bf_hash_texts(texts, BF_COUNT(texts));
    const char *tests[] = {"grade.py", script("grade.py"), "row.json", for_grader, "test.sh", test,
                           NULL};
    if (pack_texts(blobs, tests, &task->tests, err) < 0 ||
        (row->patch != NULL && pack_solution(row, blobs, &task->solution, err) < 0))
        return -1;
    if (row->family != BF_SWESMITH)
        return 0;
    if (build_on_branch(row->id, "agent", blobs, &task->environment.image, err) < 0)
        return -1;
    return build_on_branch(row->id, "verifier", blobs, &task->verifier_environment.image, err);
}
