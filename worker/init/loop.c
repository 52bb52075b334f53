#include "worker/init/loop.h"

#include <errno.h>
#include <time.h>
#include <unistd.h>

/* The limits on commands, relays and transfers keep descriptors below this. */
enum { MAX_DESCRIPTORS = 2048, LONGEST_WAIT_MS = 3600 * 1000 };

static struct pollfd polls[MAX_DESCRIPTORS]; /* by descriptor */
static int poll_count;
static int64_t wake_at = INT64_MAX;

void loop_want(int fd, short events)
{
    if (fd < 0 || fd >= MAX_DESCRIPTORS)
        return;
    polls[fd].events |= events;
    if (fd >= poll_count)
        poll_count = fd + 1;
}

bool loop_ready(int fd, short events)
{
    return fd >= 0 && fd < poll_count && (polls[fd].revents & (events | POLLERR | POLLHUP)) != 0;
}

void loop_wake_at(int64_t when)
{
    if (when < wake_at)
        wake_at = when;
}

int64_t loop_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

bool loop_wait(void)
{
    for (int fd = 0; fd < poll_count; fd++)
        polls[fd].fd = polls[fd].events != 0 ? fd : -1;
    int64_t wait = wake_at - loop_now();
    wait = wait < 0 ? 0 : wait > LONGEST_WAIT_MS ? LONGEST_WAIT_MS : wait;
    bool worked = poll(polls, poll_count, (int)wait) >= 0 || errno == EINTR;
    for (int fd = 0; fd < poll_count; fd++)
        polls[fd].events = 0;
    wake_at = INT64_MAX;
    return worked;
}

void loop_close(int *fd)
{
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
}

bool loop_would_block(void)
{
    return errno == EAGAIN || errno == EINTR;
}
