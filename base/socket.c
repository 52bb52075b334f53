#include "base/socket.h"

#include "base/files.h"
#include "base/units.h"

#include <errno.h>
#include <fcntl.h>
#include <netdb.h>
#include <netinet/in.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

/* A long path is reached through its folder's descriptor, which the caller closes afterwards. */
static int unix_address(const char *path, struct sockaddr_un *address, int *folder)
{
    const size_t room = sizeof address->sun_path;
    *address = (struct sockaddr_un){.sun_family = AF_UNIX};
    if ((size_t)snprintf(address->sun_path, room, "%s", path) < room)
        return 0;
    BF_FREE char *parent = bf_path_parent(path);
    *folder = open(parent, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (*folder < 0)
        return -1;
    int length =
        snprintf(address->sun_path, room, "/proc/self/fd/%d/%s", *folder, bf_path_name(path));
    errno = ENAMETOOLONG;
    return (size_t)length < room ? 0 : -1;
}

static int hand_over(int *fd)
{
    int taken = *fd;
    *fd = -1;
    return taken;
}

int bf_listen_unix(const char *path, struct bf_err *err)
{
    struct sockaddr_un address;
    BF_CLOSE int folder = -1;
    BF_CLOSE int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0 || (unlink(path) < 0 && errno != ENOENT) ||
        unix_address(path, &address, &folder) < 0 ||
        bind(fd, (struct sockaddr *)&address, sizeof address) < 0 || listen(fd, SOMAXCONN) < 0)
        return bf_fail(err, errno, "listen on %s", path);
    return hand_over(&fd);
}

int bf_connect_unix(const char *path, struct bf_err *err)
{
    struct sockaddr_un address;
    BF_CLOSE int folder = -1;
    BF_CLOSE int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0 || unix_address(path, &address, &folder) < 0 ||
        connect(fd, (struct sockaddr *)&address, sizeof address) < 0)
        return bf_fail(err, errno, "connect to %s", path);
    return hand_over(&fd);
}

static void drop_addresses(struct addrinfo **list)
{
    if (*list != NULL)
        freeaddrinfo(*list);
}

static int look_up(const char *address, struct addrinfo **found, struct bf_err *err)
{
    const char *colon = strrchr(address, ':');
    int64_t port = 0;
    if (colon == NULL || colon == address || bf_parse_integer(colon + 1, 0, 65535, &port, err) < 0)
        return bf_fail(err, BF_EINPUT, "\"%s\" is not HOST:PORT, such as 0.0.0.0:7878", address);
    size_t bracket = address[0] == '[' && colon[-1] == ']';
    BF_FREE char *host = bf_strndup(address + bracket, (size_t)(colon - address) - 2 * bracket);
    struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV};
    int failure = getaddrinfo(host, colon + 1, &hints, found);
    if (failure != 0)
        return bf_fail(err, BF_EINPUT, "listen on %s: %s", address, gai_strerror(failure));
    return 0;
}

static struct bf_bound bound_to(int fd)
{
    union {
        struct sockaddr any;
        struct sockaddr_in v4;
        struct sockaddr_in6 v6;
    } name = {0};
    socklen_t length = sizeof name;
    (void)getsockname(fd, &name.any, &length);
    if (name.any.sa_family == AF_INET6)
        return (struct bf_bound){ntohs(name.v6.sin6_port),
                                 IN6_IS_ADDR_LOOPBACK(&name.v6.sin6_addr)};
    return (struct bf_bound){ntohs(name.v4.sin_port),
                             ntohl(name.v4.sin_addr.s_addr) >> 24 == IN_LOOPBACKNET};
}

int bf_listen_tcp(const char *address, struct bf_bound *bound, struct bf_err *err)
{
    BF_AUTO(drop_addresses) struct addrinfo *found = NULL;
    if (look_up(address, &found, err) < 0)
        return -1;
    const int on = 1;
    BF_CLOSE int fd = socket(found->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) < 0 ||
        bind(fd, found->ai_addr, found->ai_addrlen) < 0 || listen(fd, SOMAXCONN) < 0)
        return bf_fail(err, errno, "listen on %s", address);
    *bound = bound_to(fd);
    return hand_over(&fd);
}

void bf_raise_fd_limit(void)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) < 0)
        return;
    limit.rlim_cur = limit.rlim_max;
    (void)setrlimit(RLIMIT_NOFILE, &limit);
}
