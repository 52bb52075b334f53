#include "worker/steps/switchboard.h"

#include "base/files.h"
#include "base/socket.h"
#include "worker/steps/channel.h"

#include <errno.h>
#include <gnutls/gnutls.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>
#include <utlist.h>

enum {
    MAX_CALLERS = 16, /* that have not sent their hello */
    REST_MS = 20,     /* after a stranger, so that a box cannot keep the worker busy */
    CHECK_MS = 60 * 1000,
    SILENT_CHECKS = 5,
};

struct caller {
    uv_poll_t poll;
    int fd;
    struct bf_switchboard *board;
    struct caller *prev, *next;
};

struct bf_switchboard {
    uv_poll_t poll;
    int listener;
    char token[BF_LINK_TOKEN_LENGTH];
    int64_t boot;
    struct bf_buffer control_fields;
    const struct bf_switchboard_events *events;
    void *owner;
    struct caller *callers;
    size_t caller_count;
    struct bf_channel *control;
    int spare;
    struct bf_dial *dials;
    struct bf_timer *rest;
    struct bf_timer *check;
    struct bf_dial probe;
    int silent_checks;
};

static void drop_spare(struct bf_switchboard *board)
{
    bf_drop_fd(&board->spare);
    board->spare = -1;
}

static void serve_dials(struct bf_switchboard *board)
{
    struct bf_dial *dial = board->dials;
    if (dial == NULL || board->spare < 0 || board->control == NULL)
        return;
    int fd = board->spare;
    board->spare = -1;
    bf_switchboard_cancel(board, dial);
    dial->connected(dial, fd);
}

static void on_control_closed(void *owner)
{
    struct bf_switchboard *board = owner;
    bf_channel_free(BF_TAKE(board->control));
    drop_spare(board);
    board->events->lost(board->owner);
}

static void take_spare(struct bf_switchboard *board, int fd)
{
    static const struct bf_channel_events control_events = {.closed = on_control_closed};
    board->silent_checks = 0;
    if (board->control != NULL) {
        drop_spare(board);
        board->spare = fd;
        serve_dials(board);
        return;
    }
    board->control = bf_channel_new(board->poll.loop, &control_events, board);
    bf_channel_start(board->control, fd);
    bf_switchboard_order(board, BF_LINK_CONTROL, &board->control_fields);
    board->events->linked(board->owner, board->boot);
}

static void rest(struct bf_switchboard *board)
{
    uv_poll_stop(&board->poll);
    bf_timer_start(board->rest, REST_MS);
}

/* Takes the socket. The init sends its hello in one piece, so `got` bytes are all of it or none. */
static void greet(struct bf_switchboard *board, int fd, const struct bf_link_hello *hello,
                  ssize_t got)
{
    if (got != sizeof *hello || gnutls_memcmp(hello->token, board->token, sizeof board->token)) {
        close(fd);
        rest(board);
    } else if (hello->version != BF_LINK_VERSION ||
               (board->boot != 0 && hello->boot != board->boot)) {
        close(fd);
        board->events->unusable(board->owner, hello->version != BF_LINK_VERSION
                                                  ? "the box's init is of another version"
                                                  : "the box was started again from outside");
    } else if (hello->port != 0) {
        board->events->relay(board->owner, hello->port, fd);
    } else {
        board->boot = hello->boot;
        take_spare(board, fd);
    }
}

static void free_data(uv_handle_t *handle)
{
    free(handle->data);
}

/* Returns its socket. */
static int forget_caller(struct bf_switchboard *board, struct caller *caller)
{
    DL_DELETE(board->callers, caller);
    board->caller_count--;
    uv_close((uv_handle_t *)&caller->poll, free_data);
    return caller->fd;
}

static void on_hello(uv_poll_t *poll, int status BF_UNUSED, int ready BF_UNUSED)
{
    struct caller *caller = poll->data;
    struct bf_link_hello hello;
    ssize_t got = recv(caller->fd, &hello, sizeof hello, 0);
    if (got >= 0 || errno != EAGAIN)
        greet(caller->board, forget_caller(caller->board, caller), &hello, got);
}

static void await_hello(struct bf_switchboard *board, int fd)
{
    if (board->caller_count == MAX_CALLERS) {
        close(forget_caller(board, board->callers));
        rest(board);
    }
    struct caller *caller = BF_NEW(struct caller);
    caller->fd = fd;
    caller->board = board;
    uv_poll_init(board->poll.loop, &caller->poll, fd);
    caller->poll.data = caller;
    uv_poll_start(&caller->poll, UV_READABLE, on_hello);
    DL_APPEND(board->callers, caller);
    board->caller_count++;
}

static void on_caller(uv_poll_t *poll, int status BF_UNUSED, int ready BF_UNUSED)
{
    struct bf_switchboard *board = poll->data;
    int fd = accept4(board->listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (fd < 0) {
        rest(board);
        return;
    }
    struct bf_link_hello hello;
    ssize_t got = recv(fd, &hello, sizeof hello, 0);
    if (got < 0 && errno == EAGAIN)
        await_hello(board, fd);
    else
        greet(board, fd, &hello, got);
}

static void listen_again(void *context)
{
    struct bf_switchboard *board = context;
    uv_poll_start(&board->poll, UV_READABLE, on_caller);
}

static void probe_connected(struct bf_dial *dial BF_UNUSED, int fd)
{
    close(fd);
}

/* Closing the spare makes a sound init dial another. Checks are counted, not timed, so that a host
 * that slept blames no box. */
static void check_init(void *context)
{
    struct bf_switchboard *board = context;
    if (board->control == NULL)
        return;
    if (++board->silent_checks > SILENT_CHECKS)
        board->events->silent(board->owner);
    else
        bf_switchboard_dial(board, &board->probe);
}

struct bf_switchboard *bf_switchboard_new(const struct bf_switchboard_setup *setup,
                                          struct bf_err *err)
{
    BF_FREE char *path = bf_path_join(setup->folder, BF_LINK_SOCKET);
    int listener = bf_listen_unix(path, err);
    if (listener < 0)
        return NULL;
    /* The box's root may be any user of the host's. The folder above keeps others out. */
    chmod(setup->folder, 0755);
    chmod(path, 0666);

    struct bf_switchboard *board = BF_NEW(struct bf_switchboard);
    *board = (struct bf_switchboard){
        .listener = listener,
        .boot = setup->boot,
        .events = setup->events,
        .owner = setup->owner,
        .spare = -1,
        .rest = bf_timer_new(setup->loop, listen_again, board),
        .check = bf_timer_new(setup->loop, check_init, board),
        .probe = {.connected = probe_connected},
    };
    memcpy(board->token, setup->token, sizeof board->token);
    bf_buffer_add(&board->control_fields, setup->control->data, setup->control->length);
    uv_poll_init(setup->loop, &board->poll, listener);
    board->poll.data = board;
    listen_again(board);
    bf_timer_repeat(board->check, CHECK_MS);
    return board;
}

void bf_switchboard_free(struct bf_switchboard *board)
{
    if (board == NULL)
        return;
    while (board->callers != NULL)
        close(forget_caller(board, board->callers));
    bf_channel_free(board->control);
    drop_spare(board);
    bf_timer_free(board->rest);
    bf_timer_free(board->check);
    bf_buffer_free(&board->control_fields);
    uv_close((uv_handle_t *)&board->poll, free_data);
    close(board->listener);
}

bool bf_switchboard_linked(const struct bf_switchboard *board)
{
    return board->control != NULL;
}

void bf_switchboard_dial(struct bf_switchboard *board, struct bf_dial *dial)
{
    if (!dial->waiting)
        DL_APPEND(board->dials, dial);
    dial->waiting = true;
    serve_dials(board);
}

void bf_switchboard_cancel(struct bf_switchboard *board, struct bf_dial *dial)
{
    if (dial->waiting)
        DL_DELETE(board->dials, dial);
    dial->waiting = false;
}

void bf_switchboard_order(struct bf_switchboard *board, int type, const struct bf_buffer *fields)
{
    if (board->control != NULL)
        bf_channel_send(board->control, type, fields->data, fields->length);
}
