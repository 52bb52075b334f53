#include "base/blob_reader.h"
#include "base/files.h"
#include "base/log.h"
#include "base/text.h"
#include "cli/command.h"
#include "cli/daemon/daemon.h"
#include "scheduler/local/home.h"
#include "scheduler/service/service.h"
#include "scheduler/store/upkeep.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>
#include <uv.h>

static const struct bf_option options[] = {
    {.name = "check", .help = "only check the backup, and restore nothing"},
    {.name = "partial", .help = "restore the backup even if some blobs are missing or damaged"},
    {0},
};

struct restoration {
    const char *database; /* this and the next are the backup's */
    const char *blobs;
    const char *home;
    struct bf_strings named;
    int64_t bad;
    bool partial;
};

static int copy_file(const char *from, const char *to, struct bf_err *err)
{
    uv_fs_t call;
    int status = uv_fs_copyfile(NULL, &call, from, to, UV_FS_COPYFILE_FICLONE, NULL);
    uv_fs_req_cleanup(&call);
    return status < 0 ? bf_fail(err, -status, "copy %s to %s", from, to) : 0;
}

static int restore_blob(const char *from, const char *to, const char *blob, struct bf_err *err)
{
    BF_FREE char *source = bf_blob_path(from, blob);
    BF_FREE char *copy = bf_blob_temporary_path(to);
    return copy_file(source, copy, err) < 0 ? -1 : bf_blob_adopt(to, copy, blob, true, err);
}

/* With no folder to copy them to, it only checks them. */
static int take_blobs(struct restoration *restoration, const char *to, struct bf_err *err)
{
    for (size_t i = 0; i < restoration->named.count; i++) {
        const char *blob = restoration->named.items[i];
        if ((to != NULL ? restore_blob(restoration->blobs, to, blob, err)
                        : bf_blob_verify(restoration->blobs, blob, err)) == 0)
            continue;
        if (err->code != ENOENT && err->code != BF_EMISSING && err->code != BF_BLOB_CORRUPT)
            return -1;
        bf_log(BF_WARNING, "blob %s is %s", blob,
               err->code == BF_BLOB_CORRUPT ? "damaged" : "missing");
        restoration->bad++;
    }
    return 0;
}

/* An idle local scheduler makes way, and is given a moment to go. */
static int lock_home(const char *home, int lock, struct bf_err *err)
{
    enum { TRIES = 1000, PAUSE_US = 10000 };
    bool left = flock(lock, LOCK_EX | LOCK_NB) == 0;
    bool leaves = !left && (bf_daemon_ask_to_stop(home, err) == 0 || err->code == BF_EUNREACHABLE);
    for (int i = 0; leaves && !left && i < TRIES; i++, (void)usleep(PAUSE_US))
        left = flock(lock, LOCK_EX | LOCK_NB) == 0;
    return left ? 0 : bf_fail(err, BF_ECONFLICT, "a scheduler is using %s; stop it first", home);
}

/* The database comes last, so a restore that was cut short can simply be made again. */
static int put_database(const char *from, const char *to, struct bf_err *err)
{
    BF_FREE char *copy = bf_format("%s.tmp", to);
    BF_FREE char *log = bf_format("%s-wal", to);
    if (copy_file(from, copy, err) < 0 || bf_remove_tree(log, err) < 0)
        return -1;
    BF_CLOSE int fd = open(copy, O_RDONLY | O_CLOEXEC);
    if (fd < 0 || fchmod(fd, 0600) < 0 || fsync(fd) < 0 || rename(copy, to) < 0)
        return bf_fail(err, errno, "write %s", to);
    return bf_sync_parent(to, err);
}

static int restore(struct restoration *restoration, struct bf_err *err)
{
    const char *home = restoration->home;
    BF_FREE char *database = bf_path_join(home, BF_DATABASE_NAME);
    BF_FREE char *blobs = bf_path_join(home, BF_HOME_BLOBS);
    if (bf_is_file(database) && !bf_store_is_empty(database))
        return bf_fail(err, BF_ECONFLICT,
                       "%s has runs or users of its own; name an empty folder with --home", home);
    BF_CLOSE int lock =
        bf_home_prepare(home, err) == 0 ? bf_home_open_lock(home, BF_HOME_SCHEDULER_LOCK, err) : -1;
    if (lock < 0 || lock_home(home, lock, err) < 0 || bf_make_folders(blobs, 0700, err) < 0 ||
        take_blobs(restoration, blobs, err) < 0)
        return -1;
    if (restoration->bad > 0 && !restoration->partial)
        return bf_fail(err, BF_EFAILED,
                       "the backup is incomplete, so it was not restored; --partial restores every "
                       "result, without the files in those blobs");
    return put_database(restoration->database, database, err);
}

static void announce(const struct bf_arguments *arguments, const struct restoration *restoration)
{
    size_t good = restoration->named.count - (size_t)restoration->bad;
    if (bf_arguments_has(arguments, "check"))
        bf_log(BF_INFO, "The database and %zu of its %zu blobs are intact.", good,
               restoration->named.count);
    else
        bf_log(BF_INFO, "Restored the database and %zu of its %zu blobs into %s.", good,
               restoration->named.count, restoration->home);
    if (!bf_cli_wants_json(arguments))
        return;
    BF_JSON *json = cJSON_CreateObject();
    bf_json_set_number(json, "blobs", (double)restoration->named.count);
    bf_json_set_number(json, "blobs_missing", (double)restoration->bad);
    bf_cli_print_json(json);
}

static int run(const struct bf_arguments *arguments, struct bf_err *err)
{
    const char *folder = arguments->words.items[0];
    BF_FREE char *database = bf_path_join(folder, BF_DATABASE_NAME);
    BF_FREE char *blobs = bf_path_join(folder, BF_HOME_BLOBS);
    BF_FREE char *log = bf_format("%s-wal", database);
    BF_FREE char *home = bf_cli_home(arguments);
    if (bf_arguments_has(arguments, "scheduler"))
        return bf_fail(
            err, BF_EINPUT,
            "restore writes a state folder; run it on the scheduler's machine, with --home");
    /* A state folder in use has its newest changes in the log, which would be left behind. */
    if (!bf_is_file(database) || bf_is_file(log))
        return bf_fail(err, BF_EINPUT, "%s is not a folder that `boxfleet backup DIR` wrote",
                       folder);
    struct restoration restoration = {.database = database,
                                      .blobs = blobs,
                                      .home = home,
                                      .partial = bf_arguments_has(arguments, "partial")};
    int status = bf_store_check_backup(database, &restoration.named, err);
    if (status == 0)
        status = bf_arguments_has(arguments, "check") ? take_blobs(&restoration, NULL, err)
                                                      : restore(&restoration, err);
    if (status == 0)
        announce(arguments, &restoration);
    bf_strings_free(&restoration.named);
    return status < 0 ? -1 : restoration.bad > 0 ? BF_EXIT_LOOK : BF_EXIT_DONE;
}

const struct bf_command bf_command_restore = {
    .name = "restore",
    .topic = BF_TOPIC_FLEET,
    .usage = "DIR [--home DIR] [--check] [--partial]",
    .summary = "verify a backup, and restore it into an empty state folder",
    .details =
        "Reads the whole database, and verifies each blob's hash. --check removes damaged blobs\n"
        "from the backup, so that the next backup copies them again. A backup holds no keys, so\n"
        "a run that needs keys waits until you run `boxfleet resume`.",
    .examples = "boxfleet restore /mnt/backups/fleet --check\n"
                "boxfleet restore /mnt/backups/fleet --home ~/fleet",
    .options = {options},
    .min_words = 1,
    .max_words = 1,
    .run = run,
};
