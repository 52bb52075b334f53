#include "base/log.h"
#include "base/units.h"
#include "bench/web/viewer.h"
#include "cli/client/runs.h"
#include "cli/command.h"

#include <signal.h>

static const struct bf_option options[] = {
    {.name = "port", .value = "N", .help = "the port on 127.0.0.1 (default: a free one)"},
    {0},
};

/* On a client of its own, which brings the local worker up only when there is work for it. */
static int resume(void *arguments, const char *run, struct bf_err *err)
{
    BF_CLIENT *client = bf_client_open(arguments, BF_CLIENT_RUNS, err);
    return client != NULL ? bf_runs_resume(client, run, err) : -1;
}

static void announce(const struct bf_arguments *arguments, const struct bf_viewer *viewer)
{
    BF_FREE char *link = bf_viewer_link(viewer);
    BF_JSON *json = cJSON_CreateObject();
    bf_json_set_text(json, "url", link);
    if (bf_cli_wants_json(arguments))
        bf_cli_print_json(json);
    else
        puts(link);
    fflush(stdout);
    bf_log(BF_INFO, "the link works until you press Ctrl-C, which does not stop any run");
}

static void on_signal(uv_signal_t *handle, BF_UNUSED int number)
{
    uv_stop(handle->loop);
}

static void wait_for_signal(uv_loop_t *loop, uv_signal_t signals[2])
{
    for (int i = 0; i < 2; i++) {
        uv_signal_init(loop, &signals[i]);
        uv_signal_start(&signals[i], on_signal, i == 0 ? SIGINT : SIGTERM);
    }
    uv_run(loop, UV_RUN_DEFAULT);
    for (int i = 0; i < 2; i++)
        uv_close((uv_handle_t *)&signals[i], NULL);
}

static int run(const struct bf_arguments *arguments, struct bf_err *err)
{
    const char *port_text = bf_arguments_value(arguments, "port");
    int64_t port = 0;
    if (port_text != NULL && bf_parse_integer(port_text, 0, 65535, &port, err) < 0)
        return bf_wrap(err, "--port");
    BF_CLIENT *client = bf_client_open(arguments, BF_CLIENT_READS, err);
    if (client == NULL || bf_client_call(client, "GET", "/v1/hosts", NULL, NULL, err) < 0)
        return -1;
    uv_loop_t *loop = uv_default_loop();
    const struct bf_viewer_setup setup = {bf_client_address(client), port, resume,
                                          (void *)arguments};
    struct bf_viewer *viewer = bf_viewer_start(loop, &setup, err);
    if (viewer == NULL)
        return -1;
    uv_signal_t signals[2];
    announce(arguments, viewer);
    wait_for_signal(loop, signals);
    bf_viewer_stop(viewer);
    uv_run(loop, UV_RUN_DEFAULT);
    bf_viewer_free(viewer);
    return BF_EXIT_DONE;
}

const struct bf_command bf_command_ui = {
    .name = "ui",
    .topic = BF_TOPIC_RESULTS,
    .usage = "[--port N]",
    .summary = "serve a live web UI for runs and hosts",
    .details =
        "The pages are on 127.0.0.1 of this machine, for a fleet too, until Ctrl-C. Whoever\n"
        "has the link can read results, cancel and resume runs, and drain hosts.",
    .examples = "boxfleet ui\n"
                "boxfleet ui --scheduler https://head:7878 --token-file client.token",
    .options = {options},
    .max_words = 0,
    .run = run,
};
