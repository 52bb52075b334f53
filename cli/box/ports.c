#include "cli/box/ports.h"

#include "base/http_client.h"
#include "base/log.h"
#include "base/pump.h"
#include "base/socket.h"
#include "base/text.h"
#include "base/units.h"
#include "proto/stream.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>
#include <utlist.h>

enum { HIGHEST_PORT = 65535, RETRY_MICROSECONDS = 100000 };

/* A listener, or a connection that one has accepted. Each has a thread. */
struct forwarded_socket {
    struct bf_forwarding *all;
    int64_t port; /* in the box */
    int fd;
    int stream;
    struct bf_http *http;
    struct forwarded_socket *prev, *next;
};

struct bf_forwarding {
    char *url;
    struct bf_http_peer peer;
    pthread_mutex_t lock;
    pthread_cond_t one_left;
    struct forwarded_socket *sockets;
    _Atomic bool stopping;
};

static void leave(struct forwarded_socket *socket)
{
    struct bf_forwarding *all = socket->all;
    pthread_mutex_lock(&all->lock);
    DL_DELETE(all->sockets, socket);
    bf_drop_fd(&socket->fd);
    bf_drop_fd(&socket->stream);
    bf_http_free(socket->http);
    free(socket);
    pthread_cond_signal(&all->one_left);
    pthread_mutex_unlock(&all->lock);
}

/* Takes fd. */
static void serve_on_thread(struct bf_forwarding *all, int fd, int64_t port, void *serve(void *))
{
    struct forwarded_socket *socket = BF_NEW(struct forwarded_socket);
    *socket = (struct forwarded_socket){all, port, fd, .stream = -1, .http = bf_http_new(NULL)};
    pthread_mutex_lock(&all->lock);
    DL_APPEND(all->sockets, socket);
    pthread_mutex_unlock(&all->lock);
    sigset_t every, before; /* signals are the command's */
    sigfillset(&every);
    pthread_sigmask(SIG_BLOCK, &every, &before);
    pthread_t thread;
    if (!all->stopping && pthread_create(&thread, NULL, serve, socket) == 0)
        pthread_detach(thread);
    else
        leave(socket);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

static int reach_server(struct forwarded_socket *socket, struct bf_err *err)
{
    struct bf_forwarding *all = socket->all;
    BF_JSON *json =
        bf_record_json(&bf_stream_request_shape,
                       &(struct bf_stream_request){.kind = BF_STREAM_PORT, .port = socket->port});
    struct bf_http_request upgrade = {
        .method = "POST", .url = all->url, .peer = all->peer, .json = json};
    int stream = bf_http_upgrade(socket->http, &upgrade, err);
    pthread_mutex_lock(&all->lock);
    socket->stream = stream;
    pthread_mutex_unlock(&all->lock);
    if (stream < 0 || all->stopping)
        return -1;
    char room[4096];
    struct bf_frame frame;
    if (bf_frame_receive(stream, room, sizeof room, &frame) < 0)
        return bf_fail(err, BF_EUNREACHABLE, "the connection to the box was lost");
    return bf_stream_read_end(&frame, NULL, err);
}

static void *relay(void *context)
{
    struct forwarded_socket *socket = context;
    struct bf_err err;
    if (reach_server(socket, &err) == 0)
        bf_pump(socket->fd, socket->stream);
    else if (!socket->all->stopping)
        bf_log(BF_WARNING, "%s", err.msg);
    leave(socket);
    return NULL;
}

static void *accept_all(void *context)
{
    struct forwarded_socket *listener = context;
    while (!listener->all->stopping) {
        int fd = accept4(listener->fd, NULL, NULL, SOCK_CLOEXEC);
        if (fd >= 0)
            serve_on_thread(listener->all, fd, listener->port, relay);
        else if (!listener->all->stopping)
            usleep(RETRY_MICROSECONDS);
    }
    leave(listener);
    return NULL;
}

static int listen_for(struct bf_forwarding *all, const char *ports, struct bf_err *err)
{
    const char *colon = strchr(ports, ':');
    BF_FREE char *first = bf_strndup(ports, strcspn(ports, ":"));
    int64_t local, port;
    if (bf_parse_integer(first, 0, HIGHEST_PORT, &local, err) < 0 ||
        bf_parse_integer(colon != NULL ? colon + 1 : ports, 1, HIGHEST_PORT, &port, err) < 0)
        return bf_fail(err, BF_EINPUT, "\"%.40s\" is not PORT or LOCAL_PORT:PORT, such as 8080:80",
                       ports);
    BF_FREE char *address = bf_format("127.0.0.1:%d", (int)local);
    struct bf_bound bound;
    int fd = bf_listen_tcp(address, &bound, err);
    if (fd < 0)
        return bf_fail(err, BF_EINPUT, "cannot listen on %s (%s); 0:%d takes any free port",
                       address, strerror(err->code), (int)port);
    fcntl(fd, F_SETFL, 0);
    bf_log(BF_INFO, "127.0.0.1:%d forwards to port %d in the box", bound.port, (int)port);
    serve_on_thread(all, fd, port, accept_all);
    return 0;
}

struct bf_forwarding *bf_forwarding_start(const struct bf_client *client, const char *box,
                                          const struct bf_strings *ports, struct bf_err *err)
{
    const struct bf_address *address = bf_client_address(client);
    BF_FREE char *name = bf_url_escape(box);
    BF_FORWARDING *all = BF_NEW(struct bf_forwarding);
    all->url = bf_format("%s/v1/jobs/%s/stream", address->url, name);
    all->peer = address->peer;
    pthread_mutex_init(&all->lock, NULL);
    pthread_cond_init(&all->one_left, NULL);
    for (size_t i = 0; i < ports->count; i++)
        if (listen_for(all, ports->items[i], err) < 0)
            return NULL;
    return BF_TAKE(all);
}

void bf_forwarding_drop(struct bf_forwarding **forwarding)
{
    struct bf_forwarding *all = *forwarding;
    if (all == NULL)
        return;
    all->stopping = true;
    pthread_mutex_lock(&all->lock);
    const struct forwarded_socket *socket;
    DL_FOREACH(all->sockets, socket) {
        bf_http_interrupt(socket->http);
        shutdown(socket->fd, SHUT_RDWR);
        shutdown(socket->stream, SHUT_RDWR);
    }
    while (all->sockets != NULL)
        pthread_cond_wait(&all->one_left, &all->lock);
    pthread_mutex_unlock(&all->lock);
    free(all->url);
    free(all);
}
