/* Calls: libcurl's multi interface, driven by libuv. */
#include "base/http_client_private.h"

#include "base/files.h"
#include "base/loop.h"
#include "base/text.h"
#include "base/units.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <utlist.h>

enum { MAX_REDIRECTS = 10, MAX_IDLE_CONNECTIONS = 256 };

struct bf_http {
    uv_loop_t *loop;
    CURLM *multi;
    struct bf_timer *timeout;
    struct bf_timer *deferred; /* does what libcurl forbids inside its own callbacks */
    struct bf_http_call *calls;
    struct bf_http_call *due; /* the calls that wait for it */
    struct watch *watches;
    bool in_curl;

    /* Only for a blocking client. */
    uv_loop_t own_loop;
    uv_async_t wake;
    volatile sig_atomic_t interrupted;
};

struct watch {
    uv_poll_t poll;
    struct bf_http *http;
    curl_socket_t fd;
    struct watch *prev, *next;
};

struct bf_http_call {
    struct bf_http *http;
    struct bf_curl curl;
    struct curl_slist *headers;
    struct bf_http_request request; /* only its numbers and callbacks are still valid */
    struct bf_buffer body;
    off_t body_start; /* in body_fd */
    size_t body_at;
    struct bf_http_reply reply;
    size_t received;
    struct bf_timer *silence;
    struct bf_err failure; /* set by our own callbacks */
    bool added, sent, announced, paused, awaits_body, cancelled, is_due;
    struct bf_http_call *prev, *next, *due_prev, *due_next;
};

static void free_call(struct bf_http_call *call)
{
    struct bf_http *http = call->http;
    DL_DELETE(http->calls, call);
    if (call->is_due)
        DL_DELETE2(http->due, call, due_prev, due_next);
    call->cancelled = true;
    if (call->added)
        curl_multi_remove_handle(http->multi, call->curl.easy);
    bf_curl_close(&call->curl);
    curl_slist_free_all(call->headers);
    bf_timer_free(call->silence);
    bf_buffer_free(&call->body);
    bf_http_reply_free(&call->reply);
    free(call);
}

/* `done` comes last, since it may free the whole client. */
static void end_call(struct bf_http_call *call, CURLcode code)
{
    struct bf_err failure = call->failure;
    if (failure.code == 0 && code != CURLE_OK)
        (void)bf_curl_fail(&call->curl, code, &failure);
    BF_HTTP_REPLY reply = call->reply;
    reply.sent = call->sent;
    call->reply = (struct bf_http_reply){0};
    struct bf_http_request request = call->request;
    bool cancelled = call->cancelled;
    free_call(call);
    if (!cancelled && request.done != NULL)
        request.done(request.context, &reply, failure.code != 0 ? &failure : NULL);
}

static void make_due(struct bf_http_call *call)
{
    if (!call->is_due)
        DL_APPEND2(call->http->due, call, due_prev, due_next);
    call->is_due = true;
    bf_timer_start(call->http->deferred, 0);
}

static void run_deferred_for(struct bf_http_call *call)
{
    struct bf_http *http = call->http;
    DL_DELETE2(http->due, call, due_prev, due_next);
    call->is_due = false;
    if (call->cancelled) {
        free_call(call);
    } else if (!call->added) {
        call->added = true;
        curl_multi_add_handle(http->multi, call->curl.easy);
    } else {
        http->in_curl = true;
        (void)curl_easy_pause(call->curl.easy, CURLPAUSE_CONT);
        http->in_curl = false;
    }
}

/* Ends at most one call, and comes back for the next: see end_call. */
static void end_next_call(struct bf_http *http)
{
    int left = 0;
    CURLMsg *message = curl_multi_info_read(http->multi, &left);
    if (message == NULL)
        return;
    if (left > 0)
        bf_timer_start(http->deferred, 0);
    struct bf_http_call *call = NULL;
    (void)curl_easy_getinfo(message->easy_handle, CURLINFO_PRIVATE, &call);
    end_call(call, message->data.result);
}

static void run_deferred(void *context)
{
    struct bf_http *http = context;
    while (http->due != NULL)
        run_deferred_for(http->due);
    end_next_call(http);
}

static void drive(struct bf_http *http, curl_socket_t fd, int events)
{
    int running = 0;
    http->in_curl = true;
    curl_multi_socket_action(http->multi, fd, events, &running);
    http->in_curl = false;
    end_next_call(http);
}

static void on_timeout(void *context)
{
    drive(context, CURL_SOCKET_TIMEOUT, 0);
}

static void on_ready(uv_poll_t *poll, int status, int events)
{
    struct watch *watch = BF_OWNER(poll, struct watch, poll);
    /* After an error libuv stops polling, though a reply may still wait to be read. */
    if (status < 0) {
        events = UV_READABLE | UV_WRITABLE;
        (void)uv_poll_start(poll, UV_READABLE, on_ready);
    }
    drive(watch->http, watch->fd,
          (events & UV_READABLE ? CURL_CSELECT_IN : 0) |
              (events & UV_WRITABLE ? CURL_CSELECT_OUT : 0));
}

static void free_watch(uv_handle_t *handle)
{
    free(BF_OWNER(handle, struct watch, poll));
}

static void stop_watch(struct watch *watch)
{
    DL_DELETE(watch->http->watches, watch);
    uv_close((uv_handle_t *)&watch->poll, free_watch);
}

static int change_watch(BF_UNUSED CURL *easy, curl_socket_t fd, int what, void *context,
                        void *known)
{
    struct bf_http *http = context;
    struct watch *watch = known;
    if (what == CURL_POLL_REMOVE) {
        if (watch != NULL)
            stop_watch(watch);
        return 0;
    }
    if (watch == NULL) {
        watch = BF_NEW(struct watch);
        *watch = (struct watch){.http = http, .fd = fd};
        if (uv_poll_init(http->loop, &watch->poll, fd) < 0) {
            free(watch);
            return 0;
        }
        DL_APPEND(http->watches, watch);
        curl_multi_assign(http->multi, fd, watch);
    }
    (void)uv_poll_start(&watch->poll,
                        (what & CURL_POLL_IN ? UV_READABLE : 0) |
                            (what & CURL_POLL_OUT ? UV_WRITABLE : 0),
                        on_ready);
    return 0;
}

static int change_timeout(BF_UNUSED CURLM *multi, long delay_ms, void *context)
{
    struct bf_http *http = context;
    if (delay_ms < 0)
        bf_timer_stop(http->timeout);
    else
        bf_timer_start(http->timeout, (uint64_t)delay_ms);
    return 0;
}

struct bf_http *bf_http_new(uv_loop_t *loop)
{
    bf_curl_start();
    struct bf_http *http = BF_NEW(struct bf_http);
    http->loop = loop != NULL ? loop : &http->own_loop;
    if (loop == NULL &&
        (uv_loop_init(http->loop) < 0 || uv_async_init(http->loop, &http->wake, NULL) < 0))
        abort();
    http->timeout = bf_timer_new(http->loop, on_timeout, http);
    http->deferred = bf_timer_new(http->loop, run_deferred, http);
    http->multi = curl_multi_init();
    curl_multi_setopt(http->multi, CURLMOPT_SOCKETFUNCTION, change_watch);
    curl_multi_setopt(http->multi, CURLMOPT_SOCKETDATA, http);
    curl_multi_setopt(http->multi, CURLMOPT_TIMERFUNCTION, change_timeout);
    curl_multi_setopt(http->multi, CURLMOPT_TIMERDATA, http);
    curl_multi_setopt(http->multi, CURLMOPT_MAXCONNECTS, (long)MAX_IDLE_CONNECTIONS);
    return http;
}

void bf_http_free(struct bf_http *http)
{
    if (http == NULL)
        return;
    while (http->calls != NULL)
        free_call(http->calls);
    curl_multi_setopt(http->multi, CURLMOPT_SOCKETFUNCTION, NULL);
    while (http->watches != NULL)
        stop_watch(http->watches);
    curl_multi_cleanup(http->multi);
    bf_timer_free(http->timeout);
    bf_timer_free(http->deferred);
    if (http->loop == &http->own_loop) {
        uv_close((uv_handle_t *)&http->wake, NULL);
        (void)uv_run(http->loop, UV_RUN_DEFAULT);
        (void)uv_loop_close(http->loop);
    }
    free(http);
}

static void note_activity(struct bf_http_call *call)
{
    if (call->silence != NULL)
        bf_timer_start(call->silence, (uint64_t)(call->request.silence_seconds * 1000));
}

static void on_silence(void *context)
{
    struct bf_http_call *call = context;
    if (call->paused || call->awaits_body)
        return;
    bf_err_set(&call->failure, BF_EUNREACHABLE, "%s did not respond for %s", call->curl.where,
               bf_show_duration(call->request.silence_seconds).text);
    end_call(call, CURLE_OPERATION_TIMEDOUT);
}

static size_t take_header(char *line, BF_UNUSED size_t one, size_t length, void *context)
{
    struct bf_http_call *call = context;
    if (call->cancelled)
        return 0;
    note_activity(call);
    if (call->announced || !bf_http_reply_add_line(&call->reply, line, length))
        return length;
    call->announced = !call->request.follow_redirects || call->reply.status / 100 != 3;
    if (call->announced && call->request.on_headers != NULL)
        call->request.on_headers(call->request.context, &call->reply);
    return length;
}

static int keep_data(struct bf_http_call *call, int fd, const char *bytes, size_t length)
{
    size_t limit = call->request.max_reply;
    if (limit == 0)
        limit = fd > 0 ? SIZE_MAX : 64 * BF_MIB;
    call->received += length;
    if (call->received > limit)
        return bf_fail(&call->failure, BF_ELIMIT, "the reply of %s is longer than %s",
                       call->curl.where, bf_show_size((int64_t)limit).text);
    if (fd <= 0)
        bf_buffer_add(&call->reply.body, bytes, length);
    else if (bf_write_all(fd, bytes, length) < 0)
        return bf_fail(&call->failure, errno, "store the reply of %s", call->curl.where);
    return 0;
}

static size_t take_data(char *bytes, BF_UNUSED size_t one, size_t length, void *context)
{
    struct bf_http_call *call = context;
    if (call->cancelled)
        return 0;
    if (call->paused)
        return CURL_WRITEFUNC_PAUSE;
    note_activity(call);
    bool good = call->reply.status / 100 == 2;
    if (good && call->request.on_data != NULL)
        call->request.on_data(call->request.context, bytes, length);
    else if (keep_data(call, good ? call->request.reply_fd : 0, bytes, length) < 0)
        return 0;
    return length;
}

static size_t give_streamed_body(struct bf_http_call *call, char *into, size_t room)
{
    ssize_t count = call->request.read_body(call->request.context, into, room);
    call->awaits_body = count == BF_HTTP_WAIT;
    if (count >= 0)
        return (size_t)count;
    if (count == BF_HTTP_WAIT)
        return CURL_READFUNC_PAUSE;
    bf_err_set(&call->failure, BF_EFAILED, "the request to %s was interrupted", call->curl.where);
    return CURL_READFUNC_ABORT;
}

static size_t give_body(char *into, size_t size, size_t count, void *context)
{
    struct bf_http_call *call = context;
    if (call->cancelled)
        return CURL_READFUNC_ABORT;
    note_activity(call);
    size_t room = size * count;
    if (call->request.read_body != NULL)
        return give_streamed_body(call, into, room);
    size_t left = call->request.body_length - call->body_at;
    size_t length = left < room ? left : room;
    if (call->request.body_fd <= 0) {
        memcpy(into, bf_buffer_text(&call->body) + call->body_at, length);
    } else if (pread(call->request.body_fd, into, length,
                     call->body_start + (off_t)call->body_at) != (ssize_t)length) {
        bf_err_set(&call->failure, BF_EFAILED, "cannot read the file for %s", call->curl.where);
        return CURL_READFUNC_ABORT;
    }
    call->body_at += length;
    return length;
}

/* libcurl starts again when a kept connection turns out to be closed. */
static int rewind_body(void *context, curl_off_t offset, BF_UNUSED int origin)
{
    struct bf_http_call *call = context;
    call->body_at = (size_t)offset;
    return call->request.read_body != NULL ? CURL_SEEKFUNC_CANTSEEK : CURL_SEEKFUNC_OK;
}

/* libcurl calls this when it has a connection, before each sending of the request. */
static int before_sending(void *context, BF_UNUSED char *remote, BF_UNUSED char *local,
                          BF_UNUSED int remote_port, BF_UNUSED int local_port)
{
    struct bf_http_call *call = context;
    if (call->sent && call->request.once) {
        bf_err_set(&call->failure, BF_EUNREACHABLE, "%s closed the connection without a reply",
                   call->curl.where);
        return CURL_PREREQFUNC_ABORT;
    }
    call->sent = true;
    return CURL_PREREQFUNC_OK;
}

static void add_header(struct bf_http_call *call, const char *line)
{
    if (strpbrk(line, "\r\n") == NULL)
        call->headers = curl_slist_append(call->headers, line);
}

static void set_body(struct bf_http_call *call, const struct bf_http_request *request)
{
    struct stat file;
    if (request->json != NULL) {
        char *text = bf_json_print(request->json);
        call->body = (struct bf_buffer){text, strlen(text), strlen(text) + 1};
        call->request.body_length = call->body.length;
        add_header(call, "Content-Type: application/json");
    } else if (request->body != NULL) {
        bf_buffer_add(&call->body, request->body, request->body_length);
    } else if (request->body_fd > 0 && fstat(request->body_fd, &file) == 0) {
        call->body_start = lseek(request->body_fd, 0, SEEK_CUR);
        call->request.body_length = (size_t)(file.st_size - call->body_start);
    } else if (request->read_body == NULL && !bf_same(request->method, "POST") &&
               !bf_same(request->method, "PUT")) {
        return;
    }
    CURL *easy = call->curl.easy;
    add_header(call, "Expect:");
    curl_easy_setopt(easy, CURLOPT_UPLOAD, 1L);
    if (request->read_body == NULL || request->body_length > 0)
        curl_easy_setopt(easy, CURLOPT_INFILESIZE_LARGE, (curl_off_t)call->request.body_length);
    curl_easy_setopt(easy, CURLOPT_READFUNCTION, give_body);
    curl_easy_setopt(easy, CURLOPT_READDATA, call);
    curl_easy_setopt(easy, CURLOPT_SEEKFUNCTION, rewind_body);
    curl_easy_setopt(easy, CURLOPT_SEEKDATA, call);
}

struct bf_http_call *bf_http_start(struct bf_http *http, const struct bf_http_request *request)
{
    struct bf_http_call *call = BF_NEW(struct bf_http_call);
    call->http = http;
    call->request = *request;
    bf_curl_open(&call->curl, request);
    for (const char *const *line = request->headers; line != NULL && *line != NULL; line++)
        add_header(call, *line);
    if (request->peer.bearer != NULL) {
        BF_FREE char *line = bf_format("Authorization: Bearer %s", request->peer.bearer);
        add_header(call, line);
    }
    set_body(call, request);

    CURL *easy = call->curl.easy;
    if (bf_same(request->method, "HEAD"))
        curl_easy_setopt(easy, CURLOPT_NOBODY, 1L);
    curl_easy_setopt(easy, CURLOPT_CUSTOMREQUEST, request->method);
    curl_easy_setopt(easy, CURLOPT_HTTPHEADER, call->headers);
    curl_easy_setopt(easy, CURLOPT_PRIVATE, call);
    curl_easy_setopt(easy, CURLOPT_PREREQFUNCTION, before_sending);
    curl_easy_setopt(easy, CURLOPT_PREREQDATA, call);
    curl_easy_setopt(easy, CURLOPT_HEADERFUNCTION, take_header);
    curl_easy_setopt(easy, CURLOPT_HEADERDATA, call);
    curl_easy_setopt(easy, CURLOPT_WRITEFUNCTION, take_data);
    curl_easy_setopt(easy, CURLOPT_WRITEDATA, call);
    curl_easy_setopt(easy, CURLOPT_FOLLOWLOCATION, (long)request->follow_redirects);
    curl_easy_setopt(easy, CURLOPT_MAXREDIRS, (long)MAX_REDIRECTS);
    curl_easy_setopt(easy, CURLOPT_ACCEPT_ENCODING, request->decompress ? "" : NULL);
    curl_easy_setopt(easy, CURLOPT_TIMEOUT_MS, (long)(request->timeout_seconds * 1000));

    uv_update_time(http->loop);
    if (request->silence_seconds > 0)
        call->silence = bf_timer_new(http->loop, on_silence, call);
    note_activity(call);
    DL_APPEND(http->calls, call);
    make_due(call);
    return call;
}

void bf_http_cancel(struct bf_http_call *call)
{
    if (call == NULL)
        return;
    call->cancelled = true;
    if (call->http->in_curl)
        make_due(call);
    else
        free_call(call);
}

bool bf_http_sent(const struct bf_http_call *call)
{
    return call->sent;
}

void bf_http_pause(struct bf_http_call *call)
{
    call->paused = true;
}

void bf_http_resume(struct bf_http_call *call)
{
    call->paused = false;
    note_activity(call);
    make_due(call);
}

uv_loop_t *bf_http_loop(const struct bf_http *http)
{
    return http->loop;
}

void bf_http_interrupt(struct bf_http *http)
{
    http->interrupted = 1;
    (void)uv_async_send(&http->wake);
}

struct waiting {
    uv_prepare_t before_poll;
    struct bf_http *http;
    const bool *finished;
};

static void stop_if_over(uv_prepare_t *handle)
{
    struct waiting *waiting = BF_OWNER(handle, struct waiting, before_poll);
    if (*waiting->finished || waiting->http->interrupted)
        uv_stop(handle->loop);
}

int bf_http_wait(struct bf_http *http, const bool *finished, struct bf_err *err)
{
    struct waiting waiting = {.http = http, .finished = finished};
    if (!http->interrupted) {
        (void)uv_prepare_init(http->loop, &waiting.before_poll);
        (void)uv_prepare_start(&waiting.before_poll, stop_if_over);
        (void)uv_run(http->loop, UV_RUN_DEFAULT);
        uv_close((uv_handle_t *)&waiting.before_poll, NULL);
        (void)uv_run(http->loop, UV_RUN_NOWAIT);
    }
    if (*finished)
        return 0;
    http->interrupted = 0;
    return bf_fail(err, EINTR, "wait for an answer");
}
