#include "scheduler/local/home.h"

#include "base/files.h"
#include "base/local_disk.h"
#include "base/text.h"
#include "base/units.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define MAX_LOG_BYTES (8 * BF_MIB)

static int unusable(const char *home, struct bf_err *err)
{
    struct bf_err cause = *err;
    return bf_fail(err, BF_EINPUT, "cannot use the state folder %s (%s); name another with --home",
                   home, cause.msg);
}

int bf_home_prepare(const char *home, struct bf_err *err)
{
    BF_FREE char *run = bf_path_join(home, "run");
    if (bf_make_folders(run, 0700, err) < 0)
        return unusable(home, err);
    if (bf_check_local_disk(home, err) < 0)
        return -1;
    if (chmod(run, 0700) == 0)
        return 0;
    bf_err_set(err, errno, "make %s private", run);
    return unusable(home, err);
}

int bf_home_open_lock(const char *home, const char *name, struct bf_err *err)
{
    BF_FREE char *path = bf_path_join(home, name);
    int fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (fd >= 0)
        return fd;
    bf_err_set(err, errno, "open %s", path);
    return unusable(home, err);
}

int bf_home_open_log(const char *home, const char *name, struct bf_err *err)
{
    BF_FREE char *path = bf_path_join(home, name);
    BF_FREE char *old = bf_format("%s.old", path);
    struct stat file;
    if (stat(path, &file) == 0 && file.st_size > MAX_LOG_BYTES)
        (void)rename(path, old);
    int fd = open(path, O_RDWR | O_APPEND | O_CREAT | O_CLOEXEC, 0600);
    return fd >= 0 ? fd : bf_fail(err, errno, "open %s", path);
}

void bf_home_daemon_environment(struct bf_strings *env)
{
    static const char *const names[] = {"PATH",
                                        "HOME",
                                        "LANG",
                                        "TMPDIR",
                                        "LD_LIBRARY_PATH",
                                        "SSL_CERT_FILE",
                                        "SSL_CERT_DIR",
                                        "XDG_RUNTIME_DIR",
                                        "BOXFLEET_DEBUG",
                                        "BOXFLEET_IDLE_EXIT",
                                        "ASAN_OPTIONS",
                                        "UBSAN_OPTIONS",
                                        "LSAN_OPTIONS"};
    for (size_t i = 0; i < BF_COUNT(names); i++)
        if (getenv(names[i]) != NULL)
            bf_strings_addf(env, "%s=%s", names[i], getenv(names[i]));
}

bool bf_is_worker_setting(const char *variable)
{
    BF_FREE char *name = bf_strndup(variable, strcspn(variable, "="));
    return bf_same(name, "DOCKER_HOST") || bf_same(name, "CUDA_VISIBLE_DEVICES") ||
           (bf_starts_with(name, "BOXFLEET_WORKER_") &&
            !bf_same(name, "BOXFLEET_WORKER_SCHEDULER") &&
            !bf_starts_with(name, "BOXFLEET_WORKER_TOKEN"));
}

/* The link itself always works, but would have `top` call the process "exe". */
char *bf_own_program(void)
{
    /* In a bundle, the link names only the loader; see deploy/slurm/bundle.sh. */
    if (getenv("BOXFLEET_LAUNCHER") != NULL)
        return bf_strdup(getenv("BOXFLEET_LAUNCHER"));
    char *path = realpath("/proc/self/exe", NULL);
    return path != NULL ? path : bf_strdup("/proc/self/exe");
}
