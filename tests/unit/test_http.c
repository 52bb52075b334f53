/* The HTTP client against the HTTP server, over a Unix socket with a long path and over TLS. */
#include "check.h"

#include "base/blob_writer.h"
#include "base/files.h"
#include "base/http_client.h"
#include "base/http_server.h"
#include "base/socket.h"
#include "base/tls.h"
#include "proto/transfer.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

enum { BIG = 6 << 20 };

struct rig {
    uv_loop_t loop;
    struct bf_server *server;
    struct bf_http *http;
    struct bf_tls *tls;
    char *folder, *socket, *base;
    struct bf_digest pin;
    struct bf_http_peer peer;

    struct bf_request *held;
    size_t written, received;
    bool gone, answered;
    struct bf_http_call *call;
    struct bf_http_reply reply;
    struct bf_err err;
    int client_fd, server_fd;
};

#define RUN_UNTIL(rig, condition)                                                                  \
    while (!(condition))                                                                           \
    (void)uv_run(&(rig)->loop, UV_RUN_NOWAIT), (void)usleep(200)

static void echo(BF_UNUSED void *context, struct bf_request *request)
{
    BF_FREE char *text =
        bf_format("%s|%s|%s", bf_request_param(request, "word"), bf_request_query(request, "q"),
                  bf_buffer_text(bf_request_body(request)));
    bf_answer_bytes(request, 200, "text/plain", text, strlen(text));
}

static void note_gone(void *context)
{
    struct rig *rig = context;
    rig->gone = true;
    bf_answer_done(rig->held, NULL);
}

static void hold(void *context, struct bf_request *request)
{
    ((struct rig *)context)->held = request;
    bf_request_on_gone(request, note_gone, context);
}

static void pour(void *context)
{
    static const char chunk[1 << 16];
    struct rig *rig = context;
    while (rig->written < 8 * BIG) {
        rig->written += sizeof chunk;
        if (!bf_answer_write(rig->held, chunk, sizeof chunk))
            return;
    }
    bf_answer_end(rig->held, true);
}

static const struct bf_endpoint endpoints[] = {
    {.method = "POST", .path = "/echo/{word}", .handle = echo, .max_body = 100},
    {.method = "*", .path = "/hold", .handle = hold},
    {.method = "GET", .path = "/v1/blobs/{blob}", .handle = hold},
    {.method = "PUT", .path = "/sink", .handle = hold, .streams = true, .max_body = BIG},
    {0}};

static struct rig *new_rig(void)
{
    struct rig *rig = BF_NEW(struct rig);
    assert_int_equal(uv_loop_init(&rig->loop), 0);
    rig->folder = bf_strdup("/tmp/boxfleet-http-XXXXXX");
    assert_non_null(mkdtemp(rig->folder));
    rig->server = bf_server_new(&rig->loop, NULL, &rig->err);
    rig->http = bf_http_new(&rig->loop);
    bf_server_add(rig->server, endpoints, rig);
    return rig;
}

static int over_unix(void **state)
{
    struct rig *rig = *state = new_rig();
    BF_FREE char *deep = bf_format("%s/%0150d", rig->folder, 0);
    assert_int_equal(bf_make_folders(deep, 0700, &rig->err), 0);
    rig->peer.unix_socket = rig->socket = bf_path_join(deep, "socket");
    rig->base = bf_strdup("http://localhost");
    bf_server_listen(rig->server, bf_listen_unix(rig->socket, &rig->err), NULL, NULL);
    return 0;
}

static int over_tls(void **state)
{
    struct rig *rig = *state = new_rig();
    BF_FREE char *pem = bf_path_join(rig->folder, "tls.pem");
    assert_int_equal(bf_tls_make_certificate(pem, &rig->err), 0);
    rig->tls = bf_tls_load(pem, pem, &rig->err);
    rig->pin = bf_tls_pin(rig->tls);
    rig->peer.pin = rig->pin.hex;
    struct bf_bound bound;
    bf_server_listen(rig->server, bf_listen_tcp("127.0.0.1:0", &bound, &rig->err), rig->tls, NULL);
    rig->base = bf_format("https://127.0.0.1:%d", bound.port);
    return 0;
}

static int tear_down(void **state)
{
    BF_FREE struct rig *rig = *state;
    bf_http_free(rig->http);
    bf_server_free(rig->server);
    (void)uv_run(&rig->loop, UV_RUN_DEFAULT);
    bf_tls_free(rig->tls);
    bf_http_reply_free(&rig->reply);
    (void)bf_remove_tree(rig->folder, &rig->err);
    free(rig->folder);
    free(rig->socket);
    free(rig->base);
    return uv_loop_close(&rig->loop);
}

static void keep_reply(void *context, struct bf_http_reply *reply, const struct bf_err *err)
{
    struct rig *rig = context;
    bf_http_reply_free(&rig->reply);
    rig->reply = *reply;
    *reply = (struct bf_http_reply){0};
    rig->err = err != NULL ? *err : (struct bf_err){0};
    rig->answered = true;
}

static void start(struct rig *rig, const char *path, struct bf_http_request request)
{
    BF_FREE char *url = bf_format("%s%s", rig->base, path);
    request.url = url;
    request.peer = rig->peer;
    request.done = keep_reply;
    request.context = rig;
    rig->answered = false;
    rig->held = NULL;
    rig->call = bf_http_start(rig->http, &request);
}

static int status_of(struct rig *rig, const char *path, struct bf_http_request request)
{
    start(rig, path, request);
    RUN_UNTIL(rig, rig->answered);
    return rig->reply.status;
}

static void routes_and_decodes(void **state)
{
    struct rig *rig = *state;
    struct bf_http_request post = {.method = "POST", .body = "hi", .body_length = 2};
    assert_int_equal(status_of(rig, "/echo/a%2Fb?q=c%20d", post), 200);
    assert_string_equal(rig->reply.body.data, "a/b|c d|hi");
    assert_int_equal(status_of(rig, "/echo/a", (struct bf_http_request){0}), 405);
    assert_int_equal(status_of(rig, "/echo/a%00b", post), 400);
    assert_int_equal(status_of(rig, "/echo/a/b", post), 404);
    assert_int_equal(bf_http_check(&rig->reply, &rig->err), -1);
    assert_int_equal(rig->err.code, BF_EMISSING);
    assert_string_equal(rig->err.msg, "there is no route /echo/a/b");
}

static ssize_t endless_body(BF_UNUSED void *context, char *into, size_t room)
{
    memset(into, 'x', room);
    return (ssize_t)room;
}

static void refuses_long_bodies_while_they_are_sent(void **state)
{
    BF_FREE char *big = bf_calloc(BIG, 1);
    struct bf_http_request stated = {.method = "POST", .body = big, .body_length = BIG};
    struct bf_http_request chunked = {.method = "POST", .read_body = endless_body};
    assert_int_equal(status_of(*state, "/echo/a", stated), 413);
    assert_int_equal(status_of(*state, "/echo/a", chunked), 413);
}

static void a_long_poll_hears_that_its_client_left(void **state)
{
    struct rig *rig = *state;
    start(rig, "/hold", (struct bf_http_request){0});
    RUN_UNTIL(rig, rig->held != NULL);
    assert_false(rig->gone);
    bf_http_cancel(rig->call);
    RUN_UNTIL(rig, rig->gone);

    assert_int_equal(status_of(rig, "/hold", (struct bf_http_request){.silence_seconds = 0.05}), 0);
    assert_int_equal(rig->err.code, BF_EUNREACHABLE);
}

static void count_and_pause_once(void *context, BF_UNUSED const char *bytes, size_t length)
{
    struct rig *rig = context;
    if (rig->received == 0)
        bf_http_pause(rig->call);
    rig->received += length;
}

static void a_paused_reader_holds_the_writer_back(void **state)
{
    struct rig *rig = *state;
    start(rig, "/hold", (struct bf_http_request){.on_data = count_and_pause_once});
    RUN_UNTIL(rig, rig->held != NULL);
    bf_answer_begin(rig->held, 200, NULL, pour, rig);
    pour(rig);
    int turns = 0;
    RUN_UNTIL(rig, rig->received > 0 && ++turns > 500);
    assert_true(rig->written < 4 * BIG);
    bf_http_resume(rig->call);
    RUN_UNTIL(rig, rig->answered);
    assert_int_equal(rig->err.code, 0);
    assert_int_equal(rig->received, 8 * BIG);
}

static void a_cut_answer_is_an_error(void **state)
{
    struct rig *rig = *state;
    start(rig, "/hold", (struct bf_http_request){0});
    RUN_UNTIL(rig, rig->held != NULL);
    bf_answer_begin(rig->held, 200, NULL, NULL, NULL);
    (void)bf_answer_write(rig->held, "half", 4);
    bf_answer_end(rig->held, false);
    RUN_UNTIL(rig, rig->answered);
    assert_string_equal(rig->reply.body.data, "half");
    assert_int_equal(rig->err.code, BF_EUNREACHABLE);
}

static void count_body(void *context, BF_UNUSED const char *bytes, size_t length)
{
    ((struct rig *)context)->received += length;
}

static void end_body(void *context)
{
    bf_answer_done(((struct rig *)context)->held, NULL);
}

static void a_streamed_body_waits_for_its_receiver(void **state)
{
    struct rig *rig = *state;
    BF_FREE char *big = bf_calloc(BIG, 1);
    start(rig, "/sink", (struct bf_http_request){.method = "PUT", .body = big, .body_length = BIG});
    int turns = 0;
    RUN_UNTIL(rig, rig->held != NULL && ++turns > 50);
    bf_request_receive(rig->held, count_body, end_body, rig);
    RUN_UNTIL(rig, rig->answered);
    assert_int_equal(rig->reply.status, 200);
    assert_int_equal(rig->received, BIG);
}

static void client_upgraded(void *context, int fd, const struct bf_err *err)
{
    struct rig *rig = context;
    rig->client_fd = fd;
    rig->err = err != NULL ? *err : (struct bf_err){0};
}

static void server_upgraded(void *context, int fd)
{
    ((struct rig *)context)->server_fd = fd;
}

static void start_upgrade(struct rig *rig, const char *path)
{
    BF_FREE char *url = bf_format("%s%s", rig->base, path);
    BF_JSON *json = cJSON_CreateObject();
    struct bf_http_request request = {
        .method = "POST", .url = url, .peer = rig->peer, .json = json, .context = rig};
    rig->client_fd = 0;
    (void)bf_http_upgrade_start(&rig->loop, &request, client_upgraded);
}

static void expect_bytes(struct rig *rig, int fd, const char *wanted)
{
    char got[16] = "";
    RUN_UNTIL(rig, recv(fd, got, sizeof got - 1, MSG_DONTWAIT) >= 0);
    assert_string_equal(got, wanted);
}

static void an_upgrade_gives_plain_sockets_that_half_close(void **state)
{
    struct rig *rig = *state;
    start_upgrade(rig, "/nowhere");
    RUN_UNTIL(rig, rig->client_fd != 0);
    assert_int_equal(rig->err.code, BF_EMISSING);

    start_upgrade(rig, "/hold");
    RUN_UNTIL(rig, rig->held != NULL);
    assert_true(bf_request_wants_upgrade(rig->held));
    bf_answer_upgrade(rig->held, server_upgraded, rig);
    RUN_UNTIL(rig, rig->client_fd != 0 && rig->server_fd != 0);
    assert_int_equal(write(rig->client_fd, "ping", 4), 4);
    assert_int_equal(shutdown(rig->client_fd, SHUT_WR), 0);
    expect_bytes(rig, rig->server_fd, "ping");
    expect_bytes(rig, rig->server_fd, "");
    assert_int_equal(write(rig->server_fd, "pong", 4), 4);
    (void)close(rig->server_fd);
    expect_bytes(rig, rig->client_fd, "pong");
    expect_bytes(rig, rig->client_fd, "");
    (void)close(rig->client_fd);
}

static void another_key_or_no_pin_is_refused(void **state)
{
    struct rig *rig = *state;
    rig->pin = bf_sha256("another key", 11);
    assert_int_equal(status_of(rig, "/hold", (struct bf_http_request){0}), 0);
    assert_contains(rig->err.msg, "does not match the one that the token pins");
    assert_false(rig->reply.sent);
    rig->peer.pin = NULL;
    assert_int_equal(status_of(rig, "/hold", (struct bf_http_request){0}), 0);
    assert_int_equal(rig->err.code, BF_EINPUT);
}

static void a_blocking_call_fails_or_is_interrupted(void **state)
{
    struct rig *rig = *state;
    struct bf_http *http = bf_http_new(NULL);
    struct bf_http_request request = {.url = "http://localhost/", .peer.unix_socket = "/nowhere"};
    assert_int_equal(bf_http_perform(http, &request, &rig->reply, &rig->err), -1);
    assert_int_equal(rig->err.code, BF_EUNREACHABLE);
    assert_contains(rig->err.msg, "/nowhere: No such file");
    bf_http_interrupt(http);
    assert_int_equal(bf_http_sleep(http, 3600000, &rig->err), -1);
    assert_int_equal(rig->err.code, EINTR);
    assert_int_equal(bf_http_sleep(http, 1, &rig->err), 0);
    bf_http_free(http);
}

/* An origin decides whether a token is needed, and whose key a box's request gets. */
static void connections_that_come_together_keep_their_own_origins(void **state)
{
    static const char head[] = "GET /hold HTTP/1.1\r\nHost: h\r\n\r\n";
    struct rig *rig = *state;
    int pairs[2][2];
    for (int i = 0; i < 2; i++) {
        assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, pairs[i]), 0);
        bf_server_adopt(rig->server, pairs[i][0], pairs[i]);
    }
    for (int i = 0; i < 2; i++) {
        rig->held = NULL;
        assert_int_equal(bf_write_all(pairs[i][1], head, strlen(head)), 0);
        RUN_UNTIL(rig, rig->held != NULL);
        assert_ptr_equal(bf_request_origin(rig->held), pairs[i]);
        bf_answer_done(rig->held, NULL);
        (void)close(pairs[i][1]);
    }
}

struct fetch {
    struct bf_transfer transfer;
    struct bf_blob blob;
    int status;
    bool over;
};

static void fetch_blob(void *context)
{
    struct fetch *fetch = context;
    struct bf_err err;
    fetch->transfer.http = bf_http_new(NULL);
    fetch->status = bf_transfer_fetch(&fetch->transfer, fetch->blob.name.hex, &err);
    bf_http_free(fetch->transfer.http);
}

static void end_fetch(void *fetch)
{
    ((struct fetch *)fetch)->over = true;
}

static struct bf_request *next_request(struct rig *rig, const struct fetch *fetch)
{
    rig->held = NULL;
    RUN_UNTIL(rig, rig->held != NULL || fetch->over);
    assert_non_null(rig->held);
    return rig->held;
}

static void a_download_outlasts_a_proxy_that_times_out_and_ignores_ranges(void **state)
{
    struct rig *rig = *state;
    BF_FREE char *copies = bf_path_join(rig->folder, "copies");
    struct bf_address address = {.url = rig->base, .peer = rig->peer};
    struct fetch fetch = {
        .transfer = {.address = &address, .blobs = copies, .patience_seconds = 200}};
    assert_int_equal(bf_blob_from_bytes(rig->folder, "f", "text", 4, NULL, &fetch.blob, &rig->err),
                     0);
    BF_FREE char *path = bf_blob_path(rig->folder, fetch.blob.name.hex);
    BF_BUFFER bytes = {0};
    assert_int_equal(bf_file_read(path, BIG, &bytes, &rig->err), 0);
    bf_work(&rig->loop, fetch_blob, end_fetch, &fetch);

    bf_answer_refusal(next_request(rig, &fetch), 408, "too_slow", "late");
    bf_answer_begin(next_request(rig, &fetch), 200, NULL, NULL, NULL);
    bf_answer_write(rig->held, bytes.data, 20);
    bf_answer_end(rig->held, false);
    assert_string_equal(bf_request_header(next_request(rig, &fetch), "Range"), "bytes=20-");
    bf_answer_bytes(rig->held, 200, NULL, bytes.data, bytes.length);
    RUN_UNTIL(rig, fetch.over);
    assert_int_equal(fetch.status, 0);
    assert_true(bf_blob_exists(copies, fetch.blob.name.hex));
}

#define BOTH_WAYS(test)                                                                            \
    cmocka_unit_test_setup_teardown(test, over_unix, tear_down),                                   \
        cmocka_unit_test_setup_teardown(test, over_tls, tear_down)

int main(void)
{
    (void)alarm(300); /* the waits above have no limit of their own */
    const struct CMUnitTest tests[] = {
        BOTH_WAYS(routes_and_decodes),
        BOTH_WAYS(refuses_long_bodies_while_they_are_sent),
        BOTH_WAYS(a_long_poll_hears_that_its_client_left),
        BOTH_WAYS(a_paused_reader_holds_the_writer_back),
        BOTH_WAYS(a_cut_answer_is_an_error),
        BOTH_WAYS(a_streamed_body_waits_for_its_receiver),
        BOTH_WAYS(an_upgrade_gives_plain_sockets_that_half_close),
        cmocka_unit_test_setup_teardown(connections_that_come_together_keep_their_own_origins,
                                        over_unix, tear_down),
        cmocka_unit_test_setup_teardown(
            a_download_outlasts_a_proxy_that_times_out_and_ignores_ranges, over_unix, tear_down),
        cmocka_unit_test_setup_teardown(another_key_or_no_pin_is_refused, over_tls, tear_down),
        cmocka_unit_test_setup_teardown(a_blocking_call_fails_or_is_interrupted, over_unix,
                                        tear_down),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
