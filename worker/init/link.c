#include "worker/init/link.h"

#include "worker/init/loop.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <time.h>
#include <unistd.h>

static struct bf_link_hello hello = {.version = BF_LINK_VERSION};

bool link_start(void)
{
    char *token = getenv(BF_LINK_VARIABLE);
    if (token == NULL || strlen(token) != sizeof hello.token) {
        errno = EINVAL;
        return false;
    }
    memcpy(hello.token, token, sizeof hello.token);
    explicit_bzero(token, sizeof hello.token); /* or a collect of /proc/1 would show it */

    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    hello.boot = now.tv_sec * 1000 + now.tv_nsec / 1000000;
    return chdir(BF_LINK_PATH) == 0;
}

int link_dial(uint16_t port)
{
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    struct sockaddr_un address = {.sun_family = AF_UNIX, .sun_path = BF_LINK_SOCKET};
    hello.port = port;
    if (fd >= 0 && (connect(fd, (struct sockaddr *)&address, sizeof address) < 0 ||
                    write(fd, &hello, sizeof hello) != sizeof hello))
        loop_close(&fd);
    return fd;
}

bool connection_receive(struct connection *connection)
{
    if (!loop_ready(connection->fd, POLLIN))
        return true;
    static char bytes[BF_FRAME_CHUNK];
    ssize_t got = read(connection->fd, bytes, sizeof bytes);
    if (got > 0)
        bf_buffer_add(&connection->received, bytes, (size_t)got);
    return got > 0 || (got < 0 && loop_would_block());
}

bool connection_peek(const struct connection *connection, struct bf_frame *frame)
{
    return bf_frame_parse(connection->received.data, connection->received.length, frame) > 0;
}

void connection_pop(struct connection *connection)
{
    struct bf_frame frame;
    if (connection_peek(connection, &frame))
        bf_buffer_consume(&connection->received, BF_FRAME_HEADER + frame.length);
}

struct connection connection_take(struct connection *connection)
{
    struct connection taken = *connection;
    *connection = (struct connection){.fd = -1};
    return taken;
}

void connection_close(struct connection *connection)
{
    loop_close(&connection->fd);
    bf_buffer_free(&connection->received);
}
