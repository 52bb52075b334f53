#include "base/blob.h"
#include "base/files.h"
#include "base/log.h"
#include "base/text.h"
#include "base/units.h"
#include "cli/client/client.h"
#include "cli/command.h"
#include "scheduler/local/home.h"
#include "scheduler/service/service.h"
#include "scheduler/store/upkeep.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

/* A blob is missing if its run was removed meanwhile, which a newer database then shows. */
enum { TRIES = 2 };

struct backup {
    struct bf_client *client;
    const char *database;
    const char *blobs; /* NULL for the database alone */
    struct bf_strings named;
    int64_t database_bytes;
    int64_t copied, copied_bytes, missing;
};

static int copy_blobs(struct backup *backup, const char *database, struct bf_err *err)
{
    bf_strings_free(&backup->named);
    backup->missing = 0;
    if (bf_store_check_backup(database, &backup->named, err) < 0)
        return -1;
    for (size_t i = 0; i < backup->named.count; i++) {
        const char *blob = backup->named.items[i];
        bool is_new = !bf_blob_exists(backup->blobs, blob);
        int64_t bytes = is_new ? bf_client_pull_into(backup->client, blob, backup->blobs, err) : 0;
        if (bytes < 0 && (err->code == BF_EMISSING || err->code == BF_BLOB_CORRUPT)) {
            backup->missing++;
            continue;
        }
        if (bytes < 0 || bf_blob_sync(backup->blobs, blob, err) < 0)
            return -1;
        backup->copied += is_new;
        backup->copied_bytes += bytes;
    }
    return 0;
}

static int fetch(struct backup *backup, int fd, const char *partial, struct bf_err *err)
{
    for (int tries = 0; tries == 0 || (backup->missing > 0 && tries < TRIES); tries++)
        if (bf_client_download(backup->client, "/v1/backup", fd, err) < 0 ||
            (backup->blobs != NULL && copy_blobs(backup, partial, err) < 0))
            return -1;
    backup->database_bytes = lseek(fd, 0, SEEK_END);
    if (fsync(fd) < 0 || rename(partial, backup->database) < 0)
        return bf_fail(err, errno, "write %s", backup->database);
    return bf_sync_parent(backup->database, err);
}

/* An earlier backup of that name stays until this one is whole. */
static int take(struct backup *backup, struct bf_err *err)
{
    BF_FREE char *partial = bf_format("%s.%s.tmp", backup->database, bf_random_hex(8).hex);
    BF_CLOSE int fd = open(partial, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0)
        return bf_fail(err, errno, "cannot write %s", backup->database);
    if (fetch(backup, fd, partial, err) == 0)
        return 0;
    (void)unlink(partial);
    return -1;
}

static void remove_if_unnamed(void *context, const struct bf_stored_blob *blob)
{
    const struct backup *backup = context;
    if (!bf_strings_sorted_has(&backup->named, blob->name.hex))
        bf_blob_remove(backup->blobs, blob->name.hex);
}

static int take_whole(struct backup *backup, const char *folder, struct bf_err *err)
{
    BF_FREE char *lock_of_home = bf_path_join(folder, BF_HOME_SCHEDULER_LOCK);
    if (bf_is_file(lock_of_home))
        return bf_fail(err, BF_EINPUT, "%s is a state folder; back up into another folder", folder);
    if (bf_make_folders(backup->blobs, 0700, err) < 0)
        return -1;
    BF_CLOSE int lock = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (flock(lock, LOCK_EX | LOCK_NB) < 0 && errno == EWOULDBLOCK)
        return bf_fail(err, BF_ECONFLICT, "another backup is writing to %s; wait for it", folder);
    return take(backup, err) < 0 ? -1 : bf_blob_list(backup->blobs, remove_if_unnamed, backup, err);
}

static void announce(const struct bf_arguments *arguments, const struct backup *backup)
{
    const char *path = arguments->words.items[0];
    if (backup->blobs == NULL)
        bf_log(BF_INFO, "wrote %s (%s): the database alone, without logs, patches or artifacts",
               path, bf_show_size(backup->database_bytes).text);
    else
        bf_log(BF_INFO, "%s has the database (%s) and %zu blobs, of which %lld (%s) are new", path,
               bf_show_size(backup->database_bytes).text,
               backup->named.count - (size_t)backup->missing, (long long)backup->copied,
               bf_show_size(backup->copied_bytes).text);
    if (backup->missing > 0)
        bf_log(BF_WARNING, "%lld blobs that runs refer to are missing or damaged on the scheduler",
               (long long)backup->missing);
    if (!bf_cli_wants_json(arguments))
        return;
    BF_JSON *json = cJSON_CreateObject();
    bf_json_set_text(json, "path", path);
    bf_json_set_number(json, "bytes", (double)backup->database_bytes);
    bf_json_set_number(json, "blobs", (double)backup->named.count);
    bf_json_set_number(json, "blobs_copied", (double)backup->copied);
    bf_json_set_number(json, "blobs_missing", (double)backup->missing);
    bf_cli_print_json(json);
}

static bool means_folder(const char *path)
{
    return bf_is_folder(path) ||
           (access(path, F_OK) < 0 && strchr(bf_path_name(path), '.') == NULL);
}

static int run(const struct bf_arguments *arguments, struct bf_err *err)
{
    const char *path = arguments->words.items[0];
    bool whole = means_folder(path);
    if (path[0] == '\0' || (!whole && access(path, F_OK) == 0 && !bf_is_file(path)))
        return bf_fail(err, BF_EINPUT, "\"%s\" is neither a folder nor a file", path);
    BF_CLIENT *client = bf_client_open(arguments, BF_CLIENT_READS, err);
    if (client == NULL)
        return -1;
    BF_FREE char *database = whole ? bf_path_join(path, BF_DATABASE_NAME) : bf_strdup(path);
    BF_FREE char *blobs = whole ? bf_path_join(path, BF_HOME_BLOBS) : NULL;
    struct backup backup = {.client = client, .database = database, .blobs = blobs};
    int status = whole ? take_whole(&backup, path, err) : take(&backup, err);
    if (status == 0)
        announce(arguments, &backup);
    bf_strings_free(&backup.named);
    return status < 0 ? -1 : backup.missing > 0 ? BF_EXIT_LOOK : BF_EXIT_DONE;
}

const struct bf_command bf_command_backup = {
    .name = "backup",
    .topic = BF_TOPIC_FLEET,
    .usage = "DIR\nFILE",
    .summary = "back up runs, results and files without stopping the scheduler",
    .details =
        "DIR gets a consistent copy of the database and the blobs that it refers to, but no\n"
        "keys. A later backup into DIR copies only new blobs, and deletes those of removed runs.\n"
        "FILE gets only the database. A new name that contains a dot, such as fleet.db, is\n"
        "treated as a file, unless it ends in a slash.",
    .examples = "boxfleet backup /mnt/backups/fleet/\nboxfleet backup fleet.db",
    .min_words = 1,
    .max_words = 1,
    .run = run,
};
