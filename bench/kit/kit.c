/* The cache holds a folder of blobs, the installers, and for each recipe a folder of small records.
 * A kit's record is there under its lock's digest, under its version, and as "last" if it was
 * installed last. The folder "added" has the records of kits that were given further files. */
#include "bench/kit/kit.h"

#include "base/blob_reader.h"
#include "base/blob_writer.h"
#include "base/embedded.h"
#include "base/files.h"
#include "base/log.h"
#include "base/process.h"
#include "base/text.h"
#include "base/units.h"
#include "bench/kit/lock.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/sendfile.h>
#include <unistd.h>

#define KIT_FORMAT 1 /* raise it when make_kit/ makes something else of the same recipe */
#define INSTALL_SECONDS 3600

extern const struct bf_embedded bf_kit_scripts[];

static const struct bf_field kit_fields[] = {
    BF_FIELD(bf_kit, version, BF_TEXT),
    BF_FIELD(bf_kit, blob, BF_TEXT),
    BF_FIELD(bf_kit, lock, BF_ANY),
};
static const struct bf_shape kit_shape = BF_SHAPE(bf_kit, kit_fields);

void bf_kit_free(struct bf_kit *kit)
{
    free(kit->path);
    bf_record_free(&kit_shape, kit);
    *kit = (struct bf_kit){0};
}

static char *cache_path(const char *name)
{
    return bf_cache_path("BOXFLEET_KITS", "kits", name);
}

static char *recipe_folder(const struct bf_kit_recipe *recipe)
{
    BF_FREE char *text = bf_record_print(&bf_kit_recipe_shape, recipe);
    const char *source = bf_path_name(bf_kit_source(recipe));
    BF_FREE char *name = bf_format("%s-%d-%.12s", bf_kit_is_word(source) ? source : "kit",
                                   KIT_FORMAT, bf_sha256(text, strlen(text)).hex);
    return cache_path(name);
}

static char *lock_record_name(const cJSON *lock)
{
    BF_FREE char *text = bf_json_print(lock);
    return bf_format("lock-%.16s", bf_sha256(text, strlen(text)).hex);
}

static bool read_record(const char *folder, const char *name, struct bf_kit *out)
{
    BF_FREE char *path = bf_format("%s/%s.json", folder, name);
    BF_FREE char *blobs = cache_path("blobs");
    BF_BUFFER text = {0};
    struct bf_err ignored;
    if (bf_file_read(path, 16 * BF_MIB, &text, &ignored) == 0 &&
        bf_record_parse(&kit_shape, bf_buffer_text(&text), out, &ignored) == 0 &&
        out->version != NULL && out->blob != NULL && bf_is_digest(out->blob) &&
        bf_blob_exists(blobs, out->blob)) {
        out->path = bf_blob_path(blobs, out->blob);
        return true;
    }
    bf_kit_free(out);
    return false;
}

static int write_record(const char *folder, const char *name, const struct bf_kit *kit,
                        struct bf_err *err)
{
    BF_FREE char *path = bf_format("%s/%s.json", folder, name);
    BF_FREE char *text = bf_record_print(&kit_shape, kit);
    return bf_file_replace(path, text, strlen(text), 0644, err);
}

int bf_kit_find(const struct bf_kit_recipe *recipe, const char *version, struct bf_kit *out,
                struct bf_err *err)
{
    *out = (struct bf_kit){0};
    if (version != NULL && !bf_kit_is_word(version))
        return bf_fail(err, BF_EINPUT, "\"%s\" is not a version, such as 2.4.6 or latest", version);
    BF_JSON *locks = bf_kit_locks_read(recipe, err);
    if (locks == NULL)
        return -1;
    BF_FREE char *folder = recipe_folder(recipe);
    const cJSON *lock = bf_kit_locks_find(locks, version);
    if (lock == NULL && read_record(folder, version != NULL ? version : "last", out)) {
        lock = bf_kit_locks_find(locks, out->version); /* 2.4 may stand for a locked 2.4.0 */
        if (lock == NULL)
            return 0;
        bf_kit_free(out);
    }
    BF_FREE char *name = lock != NULL ? lock_record_name(lock) : NULL;
    if (name != NULL && read_record(folder, name, out))
        return 0;
    return bf_fail(err, BF_EMISSING, "%s is not installed", bf_kit_source(recipe));
}

static int write_scripts(const char *work, struct bf_err *err)
{
    BF_FREE char *package = bf_path_join(work, "make_kit");
    if (bf_make_folders(package, 0755, err) < 0)
        return -1;
    for (const struct bf_embedded *script = bf_kit_scripts; script->name != NULL; script++) {
        BF_FREE char *path = bf_path_join(package, script->name);
        if (bf_file_write(path, script->data, script->size, 0644, err) < 0)
            return -1;
    }
    return 0;
}

/* What make_kit/main.py reads. */
static char *print_order(const struct bf_kit_recipe *recipe, const char *version, const char *work,
                         struct bf_err *err)
{
    cJSON *locks = bf_kit_locks_read(recipe, err);
    if (locks == NULL)
        return NULL;
    if (version == NULL)
        version = bf_json_text(bf_kit_locks_find(locks, NULL), "version");
    BF_FREE char *tools = cache_path("installers");
    BF_JSON *order = cJSON_CreateObject();
    bf_json_set(order, "recipe", bf_record_json(&bf_kit_recipe_shape, recipe));
    bf_json_set_text(order, "version", bf_same(version, "latest") ? NULL : version);
    bf_json_set(order, "locks", locks);
    bf_json_set_text(order, "folder", work);
    bf_json_set_text(order, "tools", tools);
    return bf_json_print(order);
}

/* An installer's words may be longer than an error can hold, so all but the last line is logged. */
static int report_failure(struct bf_process *python, struct bf_err *err)
{
    BF_FREE char *said = bf_buffer_take(&python->errors);
    char *rest = bf_trim(said);
    for (char *end; (end = strchr(rest, '\n')) != NULL; rest = end + 1)
        bf_log(BF_INFO, "  %.*s", (int)(end - rest), rest);
    int code = python->exit_code == 2 ? BF_EINPUT : BF_EFAILED;
    return bf_fail(err, python->exit_code == 3 ? BF_EUNREACHABLE : code, "%s",
                   *rest != '\0' ? rest : "the installer was killed");
}

/* Fills work/kit, and sets out->lock and out->version. */
static int run_make_kit(const struct bf_kit_recipe *recipe, const char *version, const char *work,
                        struct bf_kit *out, struct bf_err *err)
{
    static const char start[] =
        "import sys; sys.path.insert(0, sys.argv[1]); from make_kit.main import main; main()";
    BF_FREE char *order = print_order(recipe, version, work, err);
    if (order == NULL || write_scripts(work, err) < 0)
        return -1;
    BF_PROCESS python = {.argv = (const char *[]){"python3", "-I", "-c", start, work, NULL},
                         .input = order,
                         .input_length = strlen(order),
                         .timeout_seconds = INSTALL_SECONDS};
    if (bf_process_run(&python, err) < 0) {
        if (err->code == ENOENT)
            return bf_fail(err, BF_EINPUT, "it needs python3 with pip, which is not on PATH");
        return -1;
    }
    if (python.exit_code != 0)
        return report_failure(&python, err);
    out->lock = bf_json_parse(bf_buffer_text(&python.out), python.out.length, err);
    out->version = bf_strdup(bf_json_text(out->lock, "version"));
    if (!bf_kit_is_word(out->version))
        return bf_fail(err, BF_EFAILED, "the package has no version that can name a kit");
    return 0;
}

static int pack(const char *files, struct bf_kit *out, struct bf_err *err)
{
    BF_FREE char *blobs = cache_path("blobs");
    struct bf_blob_options options = {.durable = true, .threads = true};
    struct bf_blob blob;
    if (bf_blob_pack(blobs, files, &options, &blob, err) < 0)
        return -1;
    bf_replace(&out->blob, blob.name.hex);
    free(out->path);
    out->path = bf_blob_path(blobs, out->blob);
    return 0;
}

static int write_records(const char *folder, const char *asked, const struct bf_kit *kit,
                         struct bf_err *err)
{
    BF_FREE char *by_lock = lock_record_name(kit->lock);
    /* pip takes 2.4 for 2.4.0, so the version that was asked for gets a record too. */
    const char *names[] = {by_lock, kit->version, bf_same(asked, "latest") ? NULL : asked, "last"};
    for (size_t i = 0; i < BF_COUNT(names); i++) {
        if (names[i] != NULL && write_record(folder, names[i], kit, err) < 0)
            return -1;
    }
    return 0;
}

/* The caller holds the folder. */
static int make(const struct bf_kit_recipe *recipe, const char *version, const char *folder,
                struct bf_kit *out, struct bf_err *err)
{
    bf_log(BF_INFO, "installing %s%s%s; this is done once, and may take a few minutes",
           bf_kit_source(recipe), version != NULL ? " " : "", version != NULL ? version : "");
    BF_FREE char *work = bf_path_join(folder, "unfinished");
    BF_FREE char *files = bf_path_join(work, "kit");
    bool made = bf_remove_tree(work, err) == 0 &&
                run_make_kit(recipe, version, work, out, err) == 0 && pack(files, out, err) == 0;
    struct bf_err ignored;
    bf_remove_tree(work, &ignored);
    if (made && write_records(folder, version, out, err) == 0)
        return 0;
    bf_kit_free(out);
    return -1;
}

/* Makes the folder, and returns a descriptor that keeps other processes out of it. */
static int hold_folder(const char *folder, struct bf_err *err)
{
    if (bf_make_folders(folder, 0755, err) < 0)
        return -1;
    BF_CLOSE int fd = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0)
        return bf_fail(err, errno, "open %s", folder);
    if (flock(fd, LOCK_EX | LOCK_NB) < 0 && errno == EWOULDBLOCK) {
        bf_log(BF_INFO, "waiting for another boxfleet that is installing into %s", folder);
        if (flock(fd, LOCK_EX) < 0)
            return bf_fail(err, errno, "lock %s", folder);
    }
    int held = fd;
    fd = -1;
    return held;
}

static int find_or_make(const struct bf_kit_recipe *recipe, const char *version, struct bf_kit *out,
                        struct bf_err *err)
{
    if (bf_kit_find(recipe, version, out, err) == 0)
        return 0;
    BF_FREE char *folder = recipe_folder(recipe);
    BF_CLOSE int held = err->code == BF_EMISSING ? hold_folder(folder, err) : -1;
    if (held < 0)
        return -1;
    if (bf_kit_find(recipe, version, out, err) == 0)
        return 0;
    return make(recipe, version, folder, out, err);
}

int bf_kit_install(const struct bf_kit_recipe *recipe, const char *version, struct bf_kit *out,
                   struct bf_err *err)
{
    if (find_or_make(recipe, version, out, err) < 0)
        return -1;
    if (bf_kit_locks_add(recipe, out->lock, err) < 0)
        bf_log(BF_WARNING, "%s; without a lock file, others may get different package versions",
               err->msg);
    return 0;
}

int bf_kit_add(struct bf_kit *kit, const char *blobs, const char *blob, struct bf_err *err)
{
    BF_FREE char *folder = cache_path("added");
    BF_FREE char *name = bf_format("%.32s-%.32s", kit->blob, blob);
    BF_CLOSE int held = hold_folder(folder, err);
    if (held < 0)
        return -1;
    struct bf_kit known = {0};
    if (read_record(folder, name, &known)) {
        bf_kit_free(kit);
        *kit = known;
        return 0;
    }
    BF_FREE char *kits = cache_path("blobs");
    BF_FREE char *files = bf_path_join(folder, "unfinished");
    bool made = bf_remove_tree(files, err) == 0 &&
                bf_blob_unpack(kits, kit->blob, files, NULL, err) == 0 &&
                bf_blob_unpack(blobs, blob, files, NULL, err) == 0 && pack(files, kit, err) == 0;
    struct bf_err ignored;
    bf_remove_tree(files, &ignored);
    return made ? write_record(folder, name, kit, err) : -1;
}

static int copy_file(const char *from, int to, struct bf_err *err)
{
    BF_CLOSE int source = open(from, O_RDONLY | O_CLOEXEC);
    ssize_t count = source < 0 ? -1 : 1;
    while (count > 0)
        count = sendfile(to, source, NULL, BF_GIB);
    return count == 0 ? 0 : bf_fail(err, errno, "copy %s", from);
}

int bf_kit_share(const struct bf_kit *kit, const char *blobs, struct bf_err *err)
{
    if (bf_blob_touch(blobs, kit->blob))
        return 0;
    BF_FREE char *temporary = NULL;
    BF_CLOSE int fd = bf_blob_temporary(blobs, &temporary, err);
    if (fd < 0)
        return -1;
    BF_FREE char *place = bf_blob_path(blobs, kit->blob);
    if (link(kit->path, place) == 0) {
        unlink(temporary);
        bf_blob_touch(blobs, kit->blob);
        return 0;
    }
    if (copy_file(kit->path, fd, err) == 0)
        return bf_blob_adopt(blobs, temporary, kit->blob, false, err);
    unlink(temporary);
    return -1;
}
