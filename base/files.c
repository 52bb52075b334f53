#include "base/files.h"

#include "base/hash.h"
#include "base/text.h"
#include "base/units.h"
#include "base/user_text.h"

#include <assert.h>
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static int too_large(const char *path, size_t max_bytes, struct bf_err *err)
{
    return bf_fail(err, BF_ELIMIT, "%s is larger than the limit of %s", path,
                   bf_show_size((int64_t)max_bytes).text);
}

int bf_file_read(const char *path, size_t max_bytes, struct bf_buffer *out, struct bf_err *err)
{
    /* Opened without blocking, so that a FIFO that nobody writes reads as empty. */
    BF_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0 || fcntl(fd, F_SETFL, 0) < 0)
        return bf_fail(err, errno, "cannot read %s", path);
    struct stat status;
    /* Refused unread; but the kernel's own files state a page's size, whatever they hold. */
    if (fstat(fd, &status) == 0 && S_ISREG(status.st_mode) && status.st_size > BF_MIB &&
        (size_t)status.st_size > max_bytes)
        return too_large(path, max_bytes, err);
    char chunk[16384];
    for (size_t total = 0;;) {
        ssize_t got = TEMP_FAILURE_RETRY(read(fd, chunk, sizeof chunk));
        if (got < 0)
            return bf_fail(err, errno, "cannot read %s", path);
        total += (size_t)got;
        if (total > max_bytes)
            return too_large(path, max_bytes, err);
        bf_buffer_add(out, chunk, (size_t)got);
        if (got == 0)
            return 0;
    }
}

int bf_file_read_text(const char *path, size_t max_bytes, struct bf_buffer *out, struct bf_err *err)
{
    assert(out->length == 0);
    if (bf_file_read(path, max_bytes, out, err) < 0 || bf_user_text_check(out, path, err) < 0)
        return -1;
    bf_user_text(out);
    return 0;
}

int bf_file_read_line(FILE *file, const char *path, size_t max_bytes, struct bf_buffer *line,
                      struct bf_err *err)
{
    bf_buffer_consume(line, line->length);
    int byte = 0;
    while (byte != '\n' && byte != EOF) {
        char chunk[4096];
        size_t length = 0;
        while (length < sizeof chunk && (byte = getc_unlocked(file)) != EOF && byte != '\n')
            chunk[length++] = (char)byte;
        if (line->length + length > max_bytes)
            return bf_fail(err, BF_ELIMIT, "a line of %s is longer than the limit of %s", path,
                           bf_show_size((int64_t)max_bytes).text);
        bf_buffer_add(line, chunk, length);
    }
    if (ferror(file))
        return bf_fail(err, errno, "cannot read %s", path);
    bf_user_text_exact(line, false);
    return bf_user_text_check(line, path, err) < 0 ? -1 : byte != EOF || line->length > 0;
}

void bf_drop_file(FILE **file)
{
    if (*file != NULL)
        (void)fclose(*file);
}

int bf_write_all(int fd, const void *bytes, size_t length)
{
    for (size_t done = 0; done < length;) {
        ssize_t wrote = TEMP_FAILURE_RETRY(write(fd, (const char *)bytes + done, length - done));
        if (wrote < 0)
            return -1;
        done += (size_t)wrote;
    }
    return 0;
}

int bf_file_write(const char *path, const void *bytes, size_t length, mode_t mode,
                  struct bf_err *err)
{
    BF_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, mode);
    if (fd < 0 || bf_write_all(fd, bytes, length) < 0)
        return bf_fail(err, errno, "cannot write %s", path);
    return 0;
}

char *bf_boot_id(void)
{
    BF_BUFFER id = {0};
    struct bf_err no_proc;
    bf_file_read("/proc/sys/kernel/random/boot_id", 64, &id, &no_proc);
    return bf_buffer_take(&id);
}

int bf_sync_parent(const char *path, struct bf_err *err)
{
    BF_FREE char *parent = bf_path_parent(path);
    BF_CLOSE int fd = open(parent, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0 || fsync(fd) < 0)
        return bf_fail(err, errno, "cannot write %s to disk", parent);
    return 0;
}

int bf_file_replace(const char *path, const void *bytes, size_t length, mode_t mode,
                    struct bf_err *err)
{
    BF_FREE char *draft = bf_format("%s.%s.tmp", path, bf_random_hex(8).hex);
    BF_CLOSE int fd = open(draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
    if (fd >= 0 && bf_write_all(fd, bytes, length) == 0 && fdatasync(fd) == 0 &&
        rename(draft, path) == 0)
        return bf_sync_parent(path, err);
    bf_err_set(err, errno, "cannot write %s", path);
    (void)unlink(draft);
    return -1;
}

int bf_make_folders(const char *path, mode_t mode, struct bf_err *err)
{
    int failure = mkdir(path, mode) == 0 ? 0 : errno;
    BF_FREE char *parent = bf_path_parent(path);
    if (failure == ENOENT && strcmp(parent, path) != 0) {
        if (bf_make_folders(parent, mode, err) < 0)
            return -1;
        failure = mkdir(path, mode) == 0 ? 0 : errno;
    }
    if (failure != 0 && !bf_is_folder(path))
        return bf_fail(err, failure, "cannot make the folder %s", path);
    return 0;
}

/* Returns 0, or -1 with errno. */
static int list_names(int folder_fd, struct bf_strings *names)
{
    struct dirent **entries = NULL;
    int count = scandirat(folder_fd, ".", &entries, NULL, NULL);
    for (int i = 0; i < count; i++) {
        BF_FREE struct dirent *entry = entries[i];
        if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0)
            bf_strings_add(names, entry->d_name);
    }
    bf_drop_pointer(&entries);
    return count < 0 ? -1 : 0;
}

int bf_list_folder(const char *path, struct bf_strings *names, struct bf_err *err)
{
    BF_CLOSE int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0 || list_names(fd, names) < 0)
        return bf_fail(err, errno, "cannot read the folder %s", path);
    bf_strings_sort(names);
    return 0;
}

/* Works by descriptors, so no path grows too long. Returns 0 or an errno. */
static int remove_at(int parent, const char *name, int depth)
{
    enum { MAX_DEPTH = 4096 }; /* a box can nest folders until our stack would overflow */
    if (unlinkat(parent, name, 0) == 0 || errno == ENOENT)
        return 0;
    if (errno != EISDIR)
        return errno;
    if (depth == MAX_DEPTH)
        return ELOOP;
    /* A read-only folder, as in Go's module cache, cannot be emptied otherwise. */
    if (faccessat(parent, name, R_OK | W_OK | X_OK, AT_EACCESS) < 0)
        (void)fchmodat(parent, name, 0700, AT_SYMLINK_NOFOLLOW);
    BF_CLOSE int fd = openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    BF_STRINGS names = {0};
    int failure = fd >= 0 && list_names(fd, &names) == 0 ? 0 : errno;
    for (size_t i = 0; i < names.count; i++) {
        int inner = remove_at(fd, names.items[i], depth + 1);
        failure = failure != 0 ? failure : inner;
    }
    if (unlinkat(parent, name, AT_REMOVEDIR) == 0 || errno == ENOENT)
        return 0;
    return failure != 0 ? failure : errno;
}

int bf_remove_tree(const char *path, struct bf_err *err)
{
    int failure = remove_at(AT_FDCWD, path, 0);
    return failure == 0 ? 0 : bf_fail(err, failure, "cannot remove %s", path);
}

bool bf_is_folder(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

bool bf_is_file(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && S_ISREG(status.st_mode);
}

char *bf_path_join(const char *folder, const char *name)
{
    bool needs_slash = folder[0] != '\0' && !bf_ends_with(folder, "/");
    /* A survey joins two paths for each file, where printf would be a tenth of its work. */
    char *path = bf_realloc(NULL, strlen(folder) + needs_slash + strlen(name) + 1, 1);
    stpcpy(stpcpy(stpcpy(path, folder), needs_slash ? "/" : ""), name);
    return path;
}

char *bf_path_parent(const char *path)
{
    size_t length = strlen(path);
    while (length > 1 && path[length - 1] == '/')
        length--;
    while (length > 0 && path[length - 1] != '/')
        length--;
    while (length > 1 && path[length - 1] == '/')
        length--;
    return length > 0 ? bf_strndup(path, length) : bf_strdup(".");
}

bool bf_path_is_inside(const char *path, const char *folder)
{
    size_t length = bf_same(folder, "/") ? 0 : strlen(folder);
    return strncmp(path, folder, length) == 0 && path[length] == '/' && path[length + 1] != '\0';
}

bool bf_path_is_within(const char *path, const char *folder)
{
    return bf_same(path, folder) || bf_path_is_inside(path, folder);
}

const char *bf_path_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash != NULL ? slash + 1 : path;
}

char *bf_path_beside(const char *file, const char *path)
{
    const char *home = getenv("HOME");
    if (bf_starts_with(path, "~/") && home != NULL)
        return bf_path_join(home, path + strlen("~/"));
    if (path[0] == '/' || strchr(file, '/') == NULL)
        return bf_strdup(path);
    BF_FREE char *folder = bf_path_parent(file);
    return bf_path_join(folder, bf_starts_with(path, "./") ? path + strlen("./") : path);
}

char *bf_cache_path(const char *variable, const char *kind, const char *name)
{
    const char *own = getenv(variable), *cache = getenv("XDG_CACHE_HOME");
    if (own != NULL && own[0] != '\0')
        return bf_path_join(own, name);
    if (cache != NULL && cache[0] == '/')
        return bf_format("%s/boxfleet/%s/%s", cache, kind, name);
    const char *home = getenv("HOME");
    return bf_format("%s/.cache/boxfleet/%s/%s", home != NULL ? home : ".", kind, name);
}
