#include "worker/sandbox/images/layer.h"

#include "base/beneath.h"
#include "base/files.h"
#include "base/tarball.h"
#include "base/text.h"

#include <archive.h>
#include <archive_entry.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/capability.h>
#include <linux/openat2.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/xattr.h>
#include <unistd.h>

#define CAPABILITIES_KEY "security.capability"
#define WHITEOUT ".wh."
#define OPAQUE ".wh..wh..opq"

enum { CHUNK_BYTES = 128 * 1024 };

/* A thread decompresses and hashes the tar into a socket, while the caller's makes the files. */
struct feeder {
    struct archive *source;
    int out;
    struct bf_digest digest;
    int status;
    struct bf_err err;
};

static int feed_all(struct feeder *feeder, struct bf_hasher *hasher)
{
    BF_FREE char *chunk = bf_calloc(1, CHUNK_BYTES);
    int64_t bytes = 0;
    ssize_t length = 0;
    while ((length = archive_read_data(feeder->source, chunk, CHUNK_BYTES)) > 0) {
        bytes += length;
        if (bytes > BF_MAX_LAYER_BYTES)
            return bf_fail(&feeder->err, BF_ELIMIT, "it is over %s",
                           bf_show_size(BF_MAX_LAYER_BYTES).text);
        bf_hasher_add(hasher, chunk, (size_t)length);
        if (bf_write_all(feeder->out, chunk, (size_t)length) < 0)
            return 0; /* the reader gave up, and says why */
    }
    return length < 0 ? bf_tar_failure(feeder->source, &feeder->err) : 0;
}

static void *feed(void *context)
{
    struct feeder *feeder = context;
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, NULL);
    struct bf_hasher *hasher = bf_hasher_new();
    feeder->status = feed_all(feeder, hasher);
    feeder->digest = bf_hasher_finish(hasher);
    shutdown(feeder->out, SHUT_RDWR);
    return NULL;
}

/* A relative path with no "." in it, which is "" for the top; NULL if it climbs or is too long. */
static char *clean_name(const char *name)
{
    BF_STRINGS parts = {0};
    BF_BUFFER clean = {0};
    bf_strings_split(&parts, name != NULL ? name : "..", "/");
    for (size_t i = 0; i < parts.count; i++) {
        if (!bf_same(parts.items[i], "."))
            bf_buffer_printf(&clean, "%s%s", clean.length > 0 ? "/" : "", parts.items[i]);
    }
    return clean.length == 0 || bf_is_entry_name(clean.data) ? bf_buffer_take(&clean) : NULL;
}

static int make_implied_folder(BF_UNUSED void *context, int parent, const char *name)
{
    return mkdirat(parent, name, 0755) < 0 ? -1 : fchmodat(parent, name, 0755, 0);
}

/* A symlink of the layer's own leads where it would in a box, and so never out of the layer. */
static int open_parent(const struct bf_layer *layer, const char *name, bf_folder_maker *make)
{
    int parent = bf_open_parent_beneath(layer->root, name, make, NULL);
    if (parent >= 0 || errno != ENOTDIR)
        return parent;
    BF_FREE char *folder = bf_path_parent(name);
    struct open_how how = {.flags = O_PATH | O_DIRECTORY | O_CLOEXEC,
                           .resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS};
    return (int)syscall(SYS_openat2, layer->root, folder, &how, sizeof how);
}

/* Of two entries with one name the later counts, but a folder stays for a folder. */
static int clear_place(int parent, const char *name, bool for_folder)
{
    if (unlinkat(parent, name, 0) == 0 || errno == ENOENT || (errno == EISDIR && for_folder))
        return 0;
    BF_FREE char *path = bf_format("/proc/self/fd/%d/%s", parent, name);
    struct bf_err err;
    return bf_remove_tree(path, &err);
}

static int make_whiteout(const struct bf_layer *layer, int parent, const char *name)
{
    if (bf_same(name, OPAQUE)) {
        BF_CLOSE int folder = openat(parent, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
        return fsetxattr(folder, layer->opaque_key, "y", 1, 0);
    }
    /* It hides only what lower layers have, so an entry of this layer stays. */
    return mknodat(parent, name + strlen(WHITEOUT), S_IFCHR, 0) < 0 && errno != EEXIST ? -1 : 0;
}

static int make_hard_link(const struct bf_layer *layer, const char *twin, int parent,
                          const char *name)
{
    BF_FREE char *clean = clean_name(twin);
    errno = EINVAL;
    BF_CLOSE int folder = clean != NULL ? open_parent(layer, clean, NULL) : -1;
    return folder < 0 ? -1 : linkat(folder, bf_path_name(clean), parent, name, 0);
}

static int make_file(struct archive *tar, struct archive_entry *entry, int parent, const char *name)
{
    BF_CLOSE int fd = openat(parent, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0)
        return -1;
    if (archive_read_data_into_fd(tar, fd) == ARCHIVE_OK)
        return ftruncate(fd, archive_entry_size(entry)); /* it may end in a hole */
    errno = archive_errno(tar) > 0 ? archive_errno(tar) : EBADMSG;
    return -1;
}

/* Returns 0, or -1 with errno. */
static int make_entry(const struct bf_layer *layer, struct archive *tar,
                      struct archive_entry *entry, int parent, const char *name)
{
    mode_t type = archive_entry_filetype(entry);
    const char *target = archive_entry_symlink(entry);
    if (bf_starts_with(name, WHITEOUT))
        return make_whiteout(layer, parent, name);
    if (clear_place(parent, name, type == AE_IFDIR) < 0)
        return -1;
    if (archive_entry_hardlink(entry) != NULL)
        return make_hard_link(layer, archive_entry_hardlink(entry), parent, name);
    if (type == AE_IFDIR)
        return mkdirat(parent, name, 0700) < 0 && errno != EEXIST ? -1 : 0;
    if (type == AE_IFLNK)
        return symlinkat(target != NULL ? target : "", parent, name);
    if (type == AE_IFIFO)
        return mkfifoat(parent, name, 0600);
    return type == AE_IFREG ? make_file(tar, entry, parent, name) : 0;
}

static struct bf_buffer capabilities_of(struct archive_entry *entry)
{
    struct bf_buffer capabilities = {0};
    const char *key = NULL;
    const void *value = NULL;
    size_t size = 0;
    archive_entry_xattr_reset(entry);
    while (archive_entry_xattr_next(entry, &key, &value, &size) == ARCHIVE_OK) {
        if (bf_same(key, CAPABILITIES_KEY) && capabilities.length == 0 && size <= XATTR_CAPS_SZ)
            bf_buffer_add(&capabilities, value, size);
    }
    return capabilities;
}

static int extract_entry(struct bf_layer *layer, struct archive *tar, struct archive_entry *entry,
                         struct bf_err *err)
{
    const char *stated = archive_entry_pathname(entry);
    BF_FREE char *name = clean_name(stated);
    if (name == NULL)
        return bf_fail(err, BF_EINPUT, "the name %.200s is too long, or leads out of the layer",
                       stated != NULL ? stated : "");
    if (*name == '\0')
        return 0;
    if (layer->count >= BF_MAX_LAYER_ENTRIES)
        return bf_fail(err, BF_ELIMIT, "it has over %d entries", BF_MAX_LAYER_ENTRIES);
    BF_CLOSE int parent = open_parent(layer, name, make_implied_folder);
    if (parent < 0 || make_entry(layer, tar, entry, parent, bf_path_name(name)) < 0)
        return bf_fail(err, errno, "make %.200s", name);
    *BF_APPEND(layer->entries, layer->count) =
        (struct bf_layer_entry){BF_TAKE(name),
                                (uid_t)archive_entry_uid(entry),
                                (gid_t)archive_entry_gid(entry),
                                archive_entry_perm(entry),
                                archive_entry_mtime(entry),
                                capabilities_of(entry)};
    return 0;
}

static int extract_all(struct bf_layer *layer, int in, struct bf_err *err)
{
    BF_TAR_READER *tar = archive_read_new();
    archive_read_support_format_tar(tar);
    archive_read_support_format_empty(tar);
    int status = archive_read_open_fd(tar, in, CHUNK_BYTES);
    struct archive_entry *entry = NULL;
    int64_t bytes = 0; /* a sparse file may be far larger than its part of the tar */
    while (status >= ARCHIVE_WARN &&
           (status = archive_read_next_header(tar, &entry)) != ARCHIVE_EOF) {
        if (status < ARCHIVE_WARN || status == ARCHIVE_RETRY)
            return bf_tar_failure(tar, err);
        if (archive_entry_size(entry) > BF_MAX_LAYER_BYTES - bytes)
            return bf_fail(err, BF_ELIMIT, "its files are over %s",
                           bf_show_size(BF_MAX_LAYER_BYTES).text);
        bytes += archive_entry_size(entry) > 0 ? archive_entry_size(entry) : 0;
        if (extract_entry(layer, tar, entry, err) < 0)
            return -1;
    }
    if (status != ARCHIVE_EOF)
        return bf_tar_failure(tar, err);
    char padding[4096]; /* the digest covers it too */
    while (TEMP_FAILURE_RETRY(read(in, padding, sizeof padding)) > 0)
        continue;
    return 0;
}

int bf_layer_extract(struct bf_layer *layer, struct archive *stream, struct bf_err *err)
{
    int ends[2];
    /* Unlike a pipe, it can be shut even while another thread's child holds a copy. */
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return bf_fail(err, errno, "make a socket pair");
    BF_CLOSE int in = ends[0];
    BF_CLOSE int out = ends[1];
    struct feeder feeder = {.source = stream, .out = out};
    pthread_t thread;
    int failure = pthread_create(&thread, NULL, feed, &feeder);
    if (failure != 0)
        return bf_fail(err, failure, "start a thread");
    int status = extract_all(layer, in, err);
    shutdown(in, SHUT_RDWR);
    pthread_join(thread, NULL);
    layer->digest = feeder.digest;
    if (feeder.status < 0)
        *err = feeder.err;
    return feeder.status < 0 ? -1 : status;
}

const char *bf_layer_settle(const void *context)
{
    const struct bf_layer *layer = context;
    if (fchdir(layer->root) < 0 || chroot(".") < 0)
        return "confine the unpacking to its folder";
    for (size_t i = 0; i < layer->count; i++) {
        const struct bf_layer_entry *entry = &layer->entries[i];
        const struct timespec times[] = {{.tv_sec = entry->modified}, {.tv_sec = entry->modified}};
        struct stat status;
        if (lstat(entry->name, &status) < 0)
            continue; /* a whiteout or a device, or a later entry took its place */
        if (lchown(entry->name, entry->uid, entry->gid) < 0 && errno != EINVAL)
            return "set the owner of an image's file";
        if (!S_ISLNK(status.st_mode) && chmod(entry->name, entry->mode) < 0)
            return "set the mode of an image's file";
        if (entry->capabilities.length > 0)
            lsetxattr(entry->name, CAPABILITIES_KEY, entry->capabilities.data,
                      entry->capabilities.length, 0);
        utimensat(AT_FDCWD, entry->name, times, AT_SYMLINK_NOFOLLOW);
    }
    return NULL;
}

void bf_layer_free(struct bf_layer *layer)
{
    for (size_t i = 0; i < layer->count; i++) {
        free(layer->entries[i].name);
        bf_buffer_free(&layer->entries[i].capabilities);
    }
    free(layer->entries);
}
