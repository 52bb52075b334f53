/* The scheduler's HTTP API, which proto/openapi.yaml describes. Call all of it on the loop.
 *
 * Each file has a table of endpoints, which api.c puts on one server behind access.c. A
 * handler that changes something calls the service. One that reads does so on the pool (rows.h),
 * and may wait for a change (watch.h). One that needs a box has its worker dial in (dial.h). */
#pragma once

#include "base/http_server.h"
#include "scheduler/service/service.h"

struct bf_api_options {
    const char *home; /* this and `blobs` must outlive the API */
    const char *blobs;
    bool local;
    /* Turns the body of POST /v1/boxes into a submission, as bench/live/plan.h does. */
    int (*plan_box)(const cJSON *body, const char *id, struct bf_submission *out,
                    struct bf_err *err);
    /* For POST /v1/boxes/{box}/verify, as in bench/live/verdict.h. */
    int (*plan_verifier)(const cJSON *document, const cJSON *played, const char *id,
                         struct bf_submission *out, struct bf_err *err);
    cJSON *(*judge_box)(const cJSON *document, const char *blobs, const cJSON *played,
                        const cJSON *verifiers, struct bf_err *err);
    /* For GET /v1/boxes/{box}/task. */
    cJSON *(*describe_task)(const cJSON *document, const cJSON *played, struct bf_err *err);
    /* And for the snapshots of such a box. */
    int (*note_progress)(cJSON *document, const cJSON *played, const cJSON *verifiers,
                         struct bf_err *err);
    /* Optional: a worker has joined, with its inventory taken. */
    bf_callback *worker_joined;
    void *context;
};

struct bf_http_api;

struct bf_http_api *bf_api_new(uv_loop_t *loop, struct bf_service *service,
                               const struct bf_api_options *options, struct bf_err *err);
/* For adding endpoints. */
struct bf_server *bf_api_server(const struct bf_http_api *api);

/* Whoever can open this socket has every right, so its folder must be private. Blocks. */
int bf_api_listen_unix(struct bf_http_api *api, const char *path, struct bf_err *err);
/* Serves HTTP on loopback and HTTPS elsewhere, or wherever a certificate is given. Writes the
 * tokens and, if it needs one, a certificate into the state folder. Blocks. Returns the URL, which
 * the caller frees. */
char *bf_api_listen_tcp(struct bf_http_api *api, const char *address, const char *cert_file,
                        const char *key_file, struct bf_err *err);

/* Pass on each call of the service's group_changed. */
void bf_api_group_changed(struct bf_http_api *api, const char *group);
/* When a client last asked for anything, on the loop's clock. */
uint64_t bf_api_last_used(const struct bf_http_api *api);

/* Closes every connection. The service is not used after this, and should be closed next. */
void bf_api_close(struct bf_http_api *api);
/* Once the loop has ended. Takes NULL. */
void bf_api_free(struct bf_http_api *api);
