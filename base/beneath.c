#include "base/beneath.h"

#include "base/files.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { FOLDER_FLAGS = O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC };

/* Closes old, which can change errno, and returns result with the errno that came with it. */
static int after_closing(int old, int result)
{
    int cause = errno;
    close(old);
    errno = cause;
    return result;
}

int bf_open_parent_beneath(int root, const char *path, bf_folder_maker *make, void *context)
{
    BF_FREE char *parts = bf_strdup(path);
    int folder = fcntl(root, F_DUPFD_CLOEXEC, 0);
    for (char *part = parts, *slash; folder >= 0 && (slash = strchr(part, '/')); part = slash + 1) {
        *slash = '\0';
        int next = openat(folder, part, FOLDER_FLAGS);
        if (next < 0 && errno == ENOENT && make != NULL && make(context, folder, part) == 0)
            next = openat(folder, part, FOLDER_FLAGS);
        folder = after_closing(folder, next);
    }
    return folder;
}

int bf_open_file_beneath(int root, const char *path)
{
    int parent = bf_open_parent_beneath(root, path, NULL, NULL);
    if (parent < 0)
        return -1;
    int flags = O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC;
    struct stat status;
    /* Looked at first, since merely opening a device can act on it. */
    if (fstatat(parent, bf_path_name(path), &status, AT_SYMLINK_NOFOLLOW) < 0)
        return after_closing(parent, -1);
    if (!S_ISREG(status.st_mode)) {
        errno = EINVAL;
        return after_closing(parent, -1);
    }
    return after_closing(parent, openat(parent, bf_path_name(path), flags));
}
