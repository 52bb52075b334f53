/* scale_workers URL HOSTS BOXES RESULTS BATCH: simulated workers, on a real scheduler's HTTP API.
 * Each host takes BOXES one-CPU jobs and runs nothing. When all are full it prints "full" and waits
 * for a line. Then each reports BATCH of its jobs, drawn at random, in every sync, and takes new
 * ones, until RESULTS are acknowledged in all. It prints "done". The token is in BOXFLEET_TOKEN. */
#include "base/hash.h"
#include "base/units.h"
#include "base/version.h"
#include "proto/sync.h"
#include "proto/token.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

struct fleet {
    struct bf_http *http;
    struct bf_address address;
    char *url;
    struct host *hosts;
    size_t host_count;
    size_t boxes;
    size_t batch;
    int64_t results_left;
    uint64_t chance;
    size_t calls; /* under way */
};

struct host {
    struct fleet *fleet;
    int64_t link;
    int64_t number;
    int64_t last_order;
    bool joining;
    struct bf_attempt_name *running;
    size_t running_count;
};

/* As a real box's, without outputs: those would measure the blob store. */
#define RESULT                                                                                     \
    "{\"complete\":true,\"steps\":[{\"name\":\"agent\",\"end\":\"exited\",\"seconds\":1412.5}],"   \
    "\"use\":{\"cpu_seconds\":93.25,\"peak_memory_bytes\":1530000000},\"image_id\":\"sha256:"      \
    "5f70bf18a086007016e948b04aed3b82103a36bea41755b6cddfaf10ace3c6ef\","                          \
    "\"started_at\":\"2026-01-01T10:00:00.000Z\",\"finished_at\":\"2026-01-01T10:23:33.000Z\"}"

static void send_sync(struct host *host, size_t results);

static void die(const struct bf_err *err)
{
    (void)fprintf(stderr, "%s\n", err->msg);
    _Exit(1);
}

static void obey(struct host *host, const cJSON *reply)
{
    const cJSON *order;
    cJSON_ArrayForEach(order, bf_json_get(reply, "orders")) {
        host->last_order = bf_json_integer(order, "number", 0);
        if (bf_json_text(order, "template") == NULL || bf_json_text(order, "job") == NULL)
            continue;
        if (host->running_count == host->fleet->boxes)
            die(&(struct bf_err){.msg = "a host was offered more than it has room for"});
        host->running[host->running_count++] = (struct bf_attempt_name){
            bf_strdup(bf_json_text(order, "job")), bf_json_integer(order, "attempt", 0)};
    }
}

static void go_on(struct host *host)
{
    struct fleet *fleet = host->fleet;
    size_t results =
        host->running_count == fleet->boxes && fleet->results_left > 0 ? fleet->batch : 0;
    fleet->results_left -= (int64_t)results;
    if (results > 0 || host->running_count < fleet->boxes)
        send_sync(host, results);
}

static void answered(void *context, struct bf_http_reply *answer, const struct bf_err *failure)
{
    struct host *host = context;
    struct bf_err err;
    if (failure != NULL || bf_http_check(answer, &err) < 0)
        die(failure != NULL ? failure : &err);
    BF_JSON *reply = bf_json_parse(answer->body.data, answer->body.length, &err);
    host->joining = bf_json_flag(reply, "send_inventory");
    if (host->joining && host->link != 0)
        die(&(struct bf_err){.msg = "a host lost its lease"});
    host->link = bf_json_integer(reply, "link", 0);
    host->fleet->calls--;
    obey(host, reply);
    go_on(host);
}

static void add_results(struct host *host, size_t count, struct bf_buffer *body)
{
    for (size_t i = 0; i < count; i++) {
        struct bf_attempt_name *ended =
            &host->running[bf_seeded_below(&host->fleet->chance, host->running_count)];
        bf_buffer_printf(
            body, "%s{\"kind\":\"result\",\"job\":\"%s\",\"attempt\":%" PRId64 ",\"result\":%s}",
            i > 0 ? "," : "", ended->job, ended->attempt, RESULT);
        free(ended->job);
        *ended = host->running[--host->running_count];
    }
}

static void send_sync(struct host *host, size_t results)
{
    struct fleet *fleet = host->fleet;
    BF_BUFFER body = {0};
    bf_buffer_add_text(&body, "{\"reports\":[");
    add_results(host, results, &body);
    size_t room = fleet->boxes - host->running_count;
    bf_buffer_printf(&body,
                     "],\"protocol\":%d,\"version\":\"" BF_VERSION "\",\"host\":\"simulated-%td\","
                     "\"identity\":\"i\",\"session\":\"s\",\"link\":%" PRId64 ",\"number\":%" PRId64
                     ",\"last_order\":%" PRId64 ",\"room\":{\"cpus\":%zu,\"memory_bytes\":%zu}",
                     BF_SYNC_PROTOCOL, host - fleet->hosts, host->link, ++host->number,
                     host->last_order, room, room * BF_GIB);
    if (host->joining)
        bf_buffer_printf(&body, ",\"inventory\":true,\"offer\":{\"cpus\":%zu,\"memory_bytes\":%zu}",
                         fleet->boxes, fleet->boxes * BF_GIB);
    bf_buffer_add_text(&body, "}");
    fleet->calls++;
    bf_http_start(fleet->http,
                  &(struct bf_http_request){
                      .method = "POST",
                      .url = fleet->url,
                      .peer = fleet->address.peer,
                      .headers = (const char *[]){"Content-Type: application/json", NULL},
                      .body = body.data,
                      .body_length = body.length,
                      .done = answered,
                      .context = host});
}

static void run_phase(struct fleet *fleet, int64_t results, const char *word)
{
    fleet->results_left = results;
    for (size_t i = 0; i < fleet->host_count; i++)
        go_on(&fleet->hosts[i]);
    while (fleet->calls > 0)
        uv_run(uv_default_loop(), UV_RUN_ONCE);
    printf("%s\n", word);
    (void)fflush(stdout);
}

int main(int argc, char **argv)
{
    static struct fleet fleet;
    struct bf_err err;
    if (argc != 6)
        return 2;
    if (bf_address_open(argv[1], NULL, &fleet.address, &err) < 0)
        die(&err);
    fleet.url = bf_format("%s" BF_SYNC_PATH, fleet.address.url);
    fleet.http = bf_http_new(uv_default_loop());
    fleet.host_count = strtoul(argv[2], NULL, 10);
    fleet.boxes = strtoul(argv[3], NULL, 10);
    fleet.batch = strtoul(argv[5], NULL, 10);
    fleet.hosts = bf_calloc(fleet.host_count, sizeof *fleet.hosts);
    for (size_t i = 0; i < fleet.host_count; i++)
        fleet.hosts[i] = (struct host){
            &fleet, .running = bf_calloc(fleet.boxes, sizeof(struct bf_attempt_name))};
    run_phase(&fleet, 0, "full");
    (void)getchar();
    run_phase(&fleet, strtoll(argv[4], NULL, 10), "done");
    return 0;
}
