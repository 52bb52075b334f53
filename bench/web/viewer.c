#include "bench/web/viewer.h"

#include "base/hash.h"
#include "base/socket.h"
#include "base/text.h"
#include "bench/web/log_relay.h"
#include "bench/web/turn_relay.h"

#include <gnutls/gnutls.h>
#include <stdlib.h>
#include <string.h>

struct bf_viewer {
    uv_loop_t *loop;
    struct bf_viewer_setup setup;
    struct bf_server *server;
    struct bf_http *http;
    struct bf_digest secret;
    int port;
};

/* A page of another site that points its own name at 127.0.0.1 still sends that name. Any port will
 * do, since an SSH tunnel may change it. */
static bool is_loopback_name(const char *host)
{
    const char *colon = host != NULL ? strrchr(host, ':') : NULL;
    BF_FREE char *name = colon != NULL ? bf_strndup(host, colon - host) : NULL;
    return bf_same(name, "127.0.0.1") || bf_same(name, "localhost") || bf_same(name, "[::1]");
}

static int guard(void *context, struct bf_request *request, const struct bf_endpoint *endpoint,
                 struct bf_err *err)
{
    const struct bf_viewer *viewer = context;
    const char *host = bf_request_header(request, "Host");
    const char *origin = bf_request_header(request, "Origin");
    const char *bearer = bf_request_header(request, "Authorization");
    BF_FREE char *own_origin = bf_format("http://%s", host != NULL ? host : "");
    BF_FREE char *own_bearer = bf_format("Bearer %s", viewer->secret.hex);
    if (!is_loopback_name(host) || (origin != NULL && !bf_same(origin, own_origin))) {
        bf_err_set(err, BF_EDENIED, "the web UI accepts only same-origin requests on loopback");
        return 403;
    }
    if (endpoint->right == BF_RIGHT_PUBLIC ||
        (bearer != NULL && strlen(bearer) == strlen(own_bearer) &&
         gnutls_memcmp(bearer, own_bearer, strlen(bearer)) == 0))
        return 0;
    bf_err_set(err, BF_EDENIED, "open the whole link that `boxfleet ui` printed");
    return 401;
}

struct forward {
    struct bf_request *request;
    struct bf_http_call *call;
};

static void on_reply(void *context, struct bf_http_reply *reply, const struct bf_err *err)
{
    static const char *const passed_on[] = {"Content-Security-Policy", "Referrer-Policy"};
    BF_FREE struct forward *forward = context;
    if (err != NULL) {
        bf_answer_error(forward->request, err);
        return;
    }
    for (size_t i = 0; i < BF_COUNT(passed_on); i++)
        if (bf_http_header(reply, passed_on[i]) != NULL)
            bf_answer_header(forward->request, passed_on[i], bf_http_header(reply, passed_on[i]));
    const char *type = bf_http_header(reply, "Content-Type");
    bf_answer_bytes(forward->request, reply->status, type != NULL ? type : "text/plain",
                    bf_buffer_text(&reply->body), reply->body.length);
}

static void on_browser_gone(void *context)
{
    BF_FREE struct forward *forward = context;
    bf_http_cancel(forward->call);
    bf_answer_done(forward->request, NULL);
}

/* Nothing of the browser's goes along but the method and the target. */
static void pass_on(void *context, struct bf_request *request)
{
    const struct bf_viewer *viewer = context;
    BF_FREE char *url = bf_format("%s%s", viewer->setup.scheduler->url, bf_request_target(request));
    BF_JSON *body = bf_same(bf_request_method(request), "POST") ? cJSON_CreateObject() : NULL;
    struct forward *forward = BF_NEW(struct forward);
    forward->request = request;
    forward->call = bf_http_start(viewer->http, &(struct bf_http_request){
                                                    .method = body != NULL ? "POST" : "GET",
                                                    .url = url,
                                                    .peer = viewer->setup.scheduler->peer,
                                                    .json = body,
                                                    .done = on_reply,
                                                    .context = forward,
                                                });
    bf_request_on_gone(request, on_browser_gone, forward);
}

static cJSON *resume_on_pool(void *context, const struct bf_request *request, struct bf_err *err)
{
    const struct bf_viewer_setup *setup = context;
    if (setup->resume(setup->context, bf_request_param(request, "run"), err) < 0)
        return NULL;
    return cJSON_CreateObject();
}

static void resume(void *context, struct bf_request *request)
{
    struct bf_viewer *viewer = context;
    bf_answer_json_from_pool(request, resume_on_pool, &viewer->setup);
}

static void follow_log(void *context, struct bf_request *request)
{
    const struct bf_viewer *viewer = context;
    bf_log_relay_start(viewer->loop, viewer->setup.scheduler, request);
}

static void get_turns(void *context, struct bf_request *request)
{
    const struct bf_viewer *viewer = context;
    bf_turn_relay_start(viewer->setup.scheduler, request);
}

static const struct bf_endpoint endpoints[] = {
    {.method = "GET", .path = "/ui/", .handle = pass_on, .right = BF_RIGHT_PUBLIC},
    {.method = "GET", .path = "/v1/ui/runs", .handle = pass_on},
    {.method = "GET", .path = "/v1/ui/runs/{run}", .handle = pass_on},
    {.method = "GET", .path = "/v1/ui/runs/{run}/manifest", .handle = pass_on},
    {.method = "GET", .path = "/v1/ui/comparison", .handle = pass_on},
    {.method = "GET", .path = "/v1/ui/hosts", .handle = pass_on},
    {.method = "GET", .path = "/v1/ui/texts/{blob}", .handle = pass_on},
    {.method = "GET", .path = "/v1/ui/turns/{trial}", .handle = get_turns},
    {.method = "GET", .path = "/v1/usage", .handle = pass_on},
    {.method = "GET", .path = "/v1/runs", .handle = pass_on},
    {.method = "GET", .path = "/v1/runs/{run}/trials", .handle = pass_on},
    {.method = "GET", .path = "/v1/trials/{trial}", .handle = pass_on},
    {.method = "GET", .path = "/v1/jobs/{job}/logs/{step}", .handle = follow_log},
    {.method = "POST", .path = "/v1/runs/{run}/hold", .handle = pass_on},
    {.method = "POST", .path = "/v1/runs/{run}/cancel", .handle = pass_on},
    {.method = "POST", .path = "/v1/runs/{run}/resume", .handle = resume},
    {.method = "POST", .path = "/v1/hosts/{host}/drain", .handle = pass_on},
    {.method = "POST", .path = "/v1/hosts/{host}/undrain", .handle = pass_on},
    {0},
};

struct bf_viewer *bf_viewer_start(uv_loop_t *loop, const struct bf_viewer_setup *setup,
                                  struct bf_err *err)
{
    BF_FREE char *address = bf_format("127.0.0.1:%d", setup->port);
    struct bf_bound bound;
    BF_CLOSE int fd = bf_listen_tcp(address, &bound, err);
    if (fd < 0)
        return NULL;
    BF_FREE struct bf_viewer *viewer = BF_NEW(struct bf_viewer);
    *viewer = (struct bf_viewer){
        .loop = loop, .setup = *setup, .secret = bf_random_hex(32), .port = bound.port};
    viewer->server =
        bf_server_new(loop, &(struct bf_server_options){.guard = guard, .context = viewer}, err);
    if (viewer->server == NULL)
        return NULL;
    viewer->http = bf_http_new(loop);
    bf_server_add(viewer->server, endpoints, viewer);
    bf_server_listen(viewer->server, fd, NULL, NULL);
    fd = -1;
    return BF_TAKE(viewer);
}

char *bf_viewer_link(const struct bf_viewer *viewer)
{
    return bf_format("http://127.0.0.1:%d/ui/#token=%s", viewer->port, viewer->secret.hex);
}

void bf_viewer_stop(struct bf_viewer *viewer)
{
    bf_server_free(BF_TAKE(viewer->server));
    bf_http_free(BF_TAKE(viewer->http));
}

void bf_viewer_free(struct bf_viewer *viewer)
{
    free(viewer);
}
