#include "base/process.h"

#include "base/files.h"
#include "base/text.h"
#include "base/units.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

/* Returns 0 or an errno. */
static int spawn(const struct bf_process *process, const int stdio[3], pid_t *pid)
{
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    for (int fd = 0; fd < 3; fd++)
        posix_spawn_file_actions_adddup2(&actions, stdio[fd], fd);
    if (process->dir != NULL)
        posix_spawn_file_actions_addchdir_np(&actions, process->dir);

    /* We ignore SIGPIPE, and pool threads block signals; the child should do neither. */
    sigset_t signals;
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    sigemptyset(&signals);
    posix_spawnattr_setsigmask(&attributes, &signals);
    sigaddset(&signals, SIGPIPE);
    posix_spawnattr_setsigdefault(&attributes, &signals);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);

    int failure =
        posix_spawnp(pid, process->argv[0], &actions, &attributes, (char *const *)process->argv,
                     process->env != NULL ? (char *const *)process->env : environ);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    return failure;
}

/* Reads both pipes to their ends. */
static int drain(struct bf_process *process, int out_fd, int errors_fd, struct bf_err *err)
{
    struct pollfd pipes[] = {{.fd = out_fd, .events = POLLIN}, {.fd = errors_fd, .events = POLLIN}};
    struct bf_buffer *buffers[] = {&process->out, &process->errors};
    size_t limit = process->max_output > 0 ? process->max_output : 64 * BF_MIB;
    int64_t deadline = bf_monotonic_ms() + (int64_t)(process->timeout_seconds * 1000);
    while (pipes[0].fd >= 0 || pipes[1].fd >= 0) {
        if (process->timeout_seconds > 0 && bf_monotonic_ms() >= deadline)
            return bf_fail(err, ETIMEDOUT, "%s did not finish", process->argv[0]);
        if (poll(pipes, 2, process->timeout_seconds > 0 ? 100 : -1) <= 0)
            continue;
        for (size_t i = 0; i < 2; i++) {
            if (pipes[i].revents == 0)
                continue;
            char chunk[16384];
            ssize_t got = TEMP_FAILURE_RETRY(read(pipes[i].fd, chunk, sizeof chunk));
            if (got > 0)
                bf_buffer_add(buffers[i], chunk, (size_t)got);
            else
                pipes[i].fd = -1;
            if (buffers[i]->length > limit)
                return bf_fail(err, BF_ELIMIT, "%s wrote more than %s", process->argv[0],
                               bf_show_size((int64_t)limit).text);
        }
    }
    return 0;
}

/* Fills `ours` with the reading ends of the child's stdout and stderr. Returns 0 or an errno. */
static int start(const struct bf_process *process, int *const ours[2], pid_t *pid)
{
    BF_CLOSE int input = memfd_create("stdin", MFD_CLOEXEC);
    if (input < 0 || bf_write_all(input, process->input, process->input_length) < 0 ||
        lseek(input, 0, SEEK_SET) < 0)
        return errno;
    int ends[2][2] = {{-1, -1}, {-1, -1}};
    int failure = pipe2(ends[0], O_CLOEXEC) == 0 && pipe2(ends[1], O_CLOEXEC) == 0 ? 0 : errno;
    BF_CLOSE int out = ends[0][1];
    BF_CLOSE int errors = ends[1][1];
    *ours[0] = ends[0][0];
    *ours[1] = ends[1][0];
    const int stdio[] = {process->in_fd > 0 ? process->in_fd : input,
                         process->out_fd > 0 ? process->out_fd : out, errors};
    return failure != 0 ? failure : spawn(process, stdio, pid);
}

int bf_process_run(struct bf_process *process, struct bf_err *err)
{
    BF_CLOSE int out = -1;
    BF_CLOSE int errors = -1;
    pid_t pid = 0;
    int failure = start(process, (int *const[]){&out, &errors}, &pid);
    if (failure != 0)
        return bf_fail(err, failure, "cannot run %s", process->argv[0]);
    int drained = drain(process, out, errors, err);
    if (drained < 0)
        (void)kill(pid, SIGKILL);
    int status = 0;
    if (TEMP_FAILURE_RETRY(waitpid(pid, &status, 0)) < 0)
        return bf_fail(err, errno, "cannot wait for %s", process->argv[0]);
    process->exit_code = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
    return drained;
}

int bf_process_check(struct bf_process *process, struct bf_err *err)
{
    enum { SHOWN_BYTES = 600 };
    if (bf_process_run(process, err) < 0)
        return -1;
    if (process->exit_code == 0)
        return 0;
    size_t skipped =
        process->errors.length > SHOWN_BYTES ? process->errors.length - SHOWN_BYTES : 0;
    BF_FREE char *tail = bf_strdup(bf_buffer_text(&process->errors) + skipped);
    return bf_fail(err, BF_EFAILED, "%s exited with code %d: %s", process->argv[0],
                   process->exit_code, bf_trim(tail));
}

void bf_process_free(struct bf_process *process)
{
    bf_buffer_free(&process->out);
    bf_buffer_free(&process->errors);
}
