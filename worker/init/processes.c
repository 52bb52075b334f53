#include "worker/init/processes.h"

#include "base/memory.h"

#include <dirent.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

enum {
    FIRST_MARK = 2000000000,
    GENTLE_PASSES = 3, /* before all processes are stopped, so that none can fork ahead of us */
    MAX_PASSES = 500,  /* a process in an uninterruptible wait dies later */
    PASS_PAUSE_US = 1000,
};

static DIR *proc;
static bool frozen;

bool processes_start(void)
{
    proc = opendir("/proc");
    return proc != NULL;
}

void processes_mark(int64_t command)
{
    struct rlimit mark = {FIRST_MARK - command, FIRST_MARK - command};
    setrlimit(RLIMIT_LOCKS, &mark);
    BF_CLOSE int score = openat(dirfd(proc), "self/oom_score_adj", O_WRONLY | O_CLOEXEC);
    if (score >= 0)
        dprintf(score, "1000");
}

/* What follows `label` in one of the process's files, or NULL. */
static const char *read_after(pid_t pid, const char *file, const char *label)
{
    static char text[4096];
    char path[32];
    snprintf(path, sizeof path, "%d/%s", pid, file);
    BF_CLOSE int fd = openat(dirfd(proc), path, O_RDONLY | O_CLOEXEC);
    ssize_t length = fd >= 0 ? read(fd, text, sizeof text - 1) : -1;
    text[length > 0 ? length : 0] = '\0';
    const char *found = strstr(text, label);
    return found != NULL ? found + strlen(label) : NULL;
}

/* 0 for a process that is no command's, -1 if it cannot be told. */
static int64_t command_of(pid_t pid)
{
    const char *soft = read_after(pid, "limits", "\nMax file locks");
    struct rlimit limit;
    if (soft != NULL) {
        const char *hard = strchr(soft + strspn(soft, " "), ' ');
        char *end = NULL;
        limit.rlim_max = hard != NULL ? strtoull(hard, &end, 10) : 0;
        if (end == hard)
            return 0;                                          /* "unlimited" */
    } else if (prlimit(pid, RLIMIT_LOCKS, NULL, &limit) < 0) { /* gVisor has only this way */
        return -1;
    }
    return limit.rlim_max < FIRST_MARK ? FIRST_MARK - (int64_t)limit.rlim_max : 0;
}

static bool is_dead(pid_t pid)
{
    const char *state = read_after(pid, "status", "\nState:\t");
    return state == NULL || *state == 'Z' || *state == 'X';
}

/* Returns how many of those that it signalled were still alive. */
static int kill_once(int64_t command, bool and_later, bool *spared_any)
{
    int alive = 0;
    *spared_any = false;
    rewinddir(proc);
    for (const struct dirent *entry; (entry = readdir(proc)) != NULL;) {
        pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);
        if (pid <= 1)
            continue;
        int64_t owner = command_of(pid);
        if (owner == command || (and_later && (owner > command || owner < 0))) {
            alive += !is_dead(pid);
            kill(pid, SIGKILL);
        } else {
            *spared_any = true;
        }
    }
    return alive;
}

/* Changes whenever a process is made, so a quiet pass proves that none slipped past it. */
static long last_pid(void)
{
    char text[128] = "";
    BF_CLOSE int fd = openat(dirfd(proc), "loadavg", O_RDONLY | O_CLOEXEC);
    const char *last = fd >= 0 && read(fd, text, sizeof text - 1) > 0 ? strrchr(text, ' ') : NULL;
    return last != NULL ? strtol(last, NULL, 10) : 0;
}

void processes_kill(int64_t command, bool and_later)
{
    int pass = 0;
    for (bool spared_any = true; pass < MAX_PASSES; pass++) {
        if (pass >= GENTLE_PASSES)
            kill(-1, spared_any ? SIGSTOP : SIGKILL);
        long before = last_pid();
        int alive = kill_once(command, and_later, &spared_any);
        spared_any |= !and_later;
        if (alive == 0 && (pass >= GENTLE_PASSES || last_pid() == before))
            break;
        usleep(PASS_PAUSE_US);
    }
    if (pass >= GENTLE_PASSES && !frozen)
        kill(-1, SIGCONT);
}

void processes_freeze(bool freeze)
{
    if (freeze != frozen)
        kill(-1, freeze ? SIGSTOP : SIGCONT);
    frozen = freeze;
}

bool processes_frozen(void)
{
    return frozen;
}
