/* The package index of a box. A box names only a package and one of its files, never a URL. A file
 * is passed on as it comes, so that the installer does not time out on a large one, but its end is
 * held back until its hash is known to be the one that the real index lists. */
#include "base/log.h"
#include "base/text.h"
#include "guard/vet/url.h"
#include "guard/vet/verdict.h"
#include "worker/gateway/packages/listing.h"
#include "worker/gateway/session/session.h"

#include <gnutls/crypto.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum { MAX_PASSED_FILES = 50000, SILENCE_SECONDS = 120 };
enum { HELD_BYTES = 256 * 1024 }; /* a smaller file can still be refused with the reason */

#define FILE_TYPE "application/octet-stream"

/* A port's state. */
struct package_index {
    struct fetch *fetches;
    struct bf_indexed_package *passed; /* oldest first, so that a download needs no second look */
    size_t passed_files;
};

/* One request of a box. */
struct fetch {
    struct bf_port *port; /* NULL once it has ended, while the pool still has it */
    struct fetch *prev, *next;
    struct bf_request *request; /* NULL once it is answered */
    struct bf_http_call *call;
    enum bf_ecosystem ecosystem;
    char *name;
    char *file;            /* NULL if it wants the listing */
    struct bf_buffer body; /* what has come from the real index, and not gone to the box */

    /* A listing can be many megabytes, so the pool judges it. It then has the body and these. */
    bool in_pool;
    int port_number;
    struct bf_indexed_package *package;
    struct bf_err unreadable;

    /* Downloading. */
    char *hash; /* as the index gave it, or NULL */
    gnutls_hash_hd_t hasher;
    gnutls_digest_algorithm_t algorithm;
    bool answering;
};

static void forget(struct package_index *index, struct bf_indexed_package *package)
{
    DL_DELETE(index->passed, package);
    index->passed_files -= package->listing.count;
    bf_indexed_package_free(package);
}

static struct bf_indexed_package *recall(const struct package_index *index,
                                         enum bf_ecosystem ecosystem, const char *name)
{
    struct bf_indexed_package *package;
    DL_FOREACH(index->passed, package)
        if (package->ecosystem == ecosystem && bf_same(package->name, name))
            return package;
    return NULL;
}

/* Takes the package, and lets go of older ones to make room. */
static void remember(struct package_index *index, struct bf_indexed_package *package)
{
    struct bf_indexed_package *older = recall(index, package->ecosystem, package->name);
    if (older != NULL)
        forget(index, older);
    while (index->passed != NULL && index->passed_files + package->listing.count > MAX_PASSED_FILES)
        forget(index, index->passed);
    DL_APPEND(index->passed, package);
    index->passed_files += package->listing.count;
}

/* The caller has set the URL, callbacks and limits. */
static void get(struct fetch *fetch, struct bf_http_request *request)
{
    const struct bf_session *session = fetch->port->session;
    request->peer = bf_session_peer(session, request->url);
    request->follow_redirects = true;
    request->silence_seconds = SILENCE_SECONDS;
    request->context = fetch;
    fetch->call = bf_http_start(session->gateway->http, request);
}

static void free_fetch(struct fetch *fetch)
{
    if (fetch->hasher != NULL)
        gnutls_hash_deinit(fetch->hasher, NULL);
    bf_indexed_package_free(fetch->package);
    bf_buffer_free(&fetch->body);
    free(fetch->name);
    free(fetch->file);
    free(fetch->hash);
    free(fetch);
}

/* Logs and frees it, and breaks off whatever the box still waits for. */
static void end(struct fetch *fetch, const char *outcome, const char *detail)
{
    BF_JSON *entry = bf_request_log_entry("package");
    bf_json_set_text(entry, "ecosystem", bf_ecosystem_names[fetch->ecosystem]);
    bf_json_set_text(entry, "name", fetch->name);
    bf_json_set_text(entry, "file", fetch->file);
    bf_json_set_text(entry, "outcome", outcome);
    bf_json_set_text(entry, "detail", detail);
    bf_request_log_note(fetch->port->session->log, entry);

    bf_http_cancel(BF_TAKE(fetch->call));
    if (fetch->request != NULL && fetch->answering)
        bf_answer_end(fetch->request, false);
    else if (fetch->request != NULL)
        bf_answer_refusal(fetch->request, 503, "closed", "the package index has closed");
    struct package_index *index = fetch->port->state;
    DL_DELETE(index->fetches, fetch);
    fetch->port = NULL;
    if (!fetch->in_pool)
        free_fetch(fetch);
}

/* pip hides all of an error's answer, but quotes a Content-Type that it cannot use. */
static void tell_pip(struct bf_request *request, const char *message)
{
    BF_FREE char *line = bf_text_line(message);
    BF_FREE char *type = bf_format("text/plain; %s", line);
    bf_answer_bytes(request, 200, type, line, strlen(line));
}

/* npm shows the "error" of this form. */
static void tell_others(struct bf_request *request, int status, const char *message)
{
    BF_JSON *body = cJSON_CreateObject();
    bf_json_set_text(body, "error", message);
    bf_answer_json(request, status, body);
}

/* For the user to see at the end, since the installer's message is lost in the agent's output. */
static void note_refusal(const struct fetch *fetch)
{
    struct bf_session *session = fetch->port->session;
    struct bf_strings *refused = &session->totals.traffic.refused_packages;
    BF_FREE char *line = bf_format("%s: %s", fetch->name, fetch->package->objection);
    if (refused->count >= BF_MAX_REFUSED_PACKAGES || bf_strings_has(refused, line))
        return;
    bf_strings_add(refused, line);
    bf_session_save(session);
}

/* Tells the box why, and ends it. A status from 500 up is logged as the index's failure. */
BF_PRINTF(3) static void refuse(struct fetch *fetch, int status, const char *fmt, ...)
{
    va_list args;
    va_start(args, fmt);
    BF_FREE char *reason = bf_vformat(fmt, args);
    va_end(args);
    bool is_refusal = status < 500;
    if (is_refusal && fetch->package != NULL && fetch->package->objection != NULL)
        note_refusal(fetch);
    BF_FREE char *message = bf_format(
        "boxfleet %s %s: %s", is_refusal ? "refused" : "could not get", fetch->name, reason);
    const char *client = bf_request_header(fetch->request, "User-Agent");
    bool is_pip = client != NULL && bf_starts_with(client, "pip/");
    if (is_pip && fetch->file == NULL)
        tell_pip(BF_TAKE(fetch->request), message);
    else if (!fetch->answering)
        tell_others(BF_TAKE(fetch->request), status, message);
    end(fetch, is_refusal ? "refused" : "failed", reason);
}

static void box_left(void *fetch)
{
    end(fetch, "cut", "the box did not wait");
}

static void box_drained(void *context)
{
    struct fetch *fetch = context;
    if (fetch->call != NULL)
        bf_http_resume(fetch->call);
}

static void bytes_came(void *context, const char *bytes, size_t length)
{
    struct fetch *fetch = context;
    if (fetch->hasher != NULL)
        gnutls_hash(fetch->hasher, bytes, length);
    bf_buffer_add(&fetch->body, bytes, length);
    if (fetch->body.length <= HELD_BYTES)
        return;
    if (!fetch->answering)
        bf_answer_begin(fetch->request, 200, FILE_TYPE, box_drained, fetch);
    fetch->answering = true;
    size_t all_but_one = fetch->body.length - 1;
    if (!bf_answer_write(fetch->request, fetch->body.data, all_but_one))
        bf_http_pause(fetch->call);
    bf_buffer_consume(&fetch->body, all_but_one);
}

static bool hash_matches(struct fetch *fetch)
{
    unsigned char digest[64];
    gnutls_hash_deinit(BF_TAKE(fetch->hasher), digest);
    BF_BUFFER hex = {0};
    for (unsigned i = 0; i < gnutls_hash_get_len(fetch->algorithm); i++)
        bf_buffer_printf(&hex, "%02x", digest[i]);
    return strcasecmp(hex.data, strchr(fetch->hash, '=') + 1) == 0;
}

static void download_ended(void *context, struct bf_http_reply *reply, const struct bf_err *err)
{
    struct fetch *fetch = context;
    fetch->call = NULL;
    if (err != NULL) {
        refuse(fetch, 502, "the download of %s was interrupted", fetch->file);
    } else if (reply->status != 200) {
        refuse(fetch, 502, "the index answered %d for %s", reply->status, fetch->file);
    } else if (fetch->hash != NULL && !hash_matches(fetch)) {
        refuse(fetch, 403, "the hash of %s is not the one that the index lists", fetch->file);
    } else {
        struct bf_request *request = BF_TAKE(fetch->request);
        const char *rest = bf_buffer_text(&fetch->body);
        if (fetch->answering) {
            bf_answer_write(request, rest, fetch->body.length);
            bf_answer_end(request, true);
        } else {
            bf_answer_bytes(request, 200, FILE_TYPE, rest, fetch->body.length);
        }
        end(fetch, "ok", fetch->hash != NULL ? NULL : "the index lists no hash");
    }
}

static bool start_hashing(struct fetch *fetch, const char *hash)
{
    BF_FREE char *algorithm = bf_strndup(hash, strcspn(hash, "="));
    fetch->hash = bf_strdup(hash);
    fetch->algorithm = gnutls_digest_get_id(algorithm);
    gnutls_hash_hd_t hasher;
    if (strchr(hash, '=') == NULL || gnutls_hash_init(&hasher, fetch->algorithm) < 0)
        return false;
    fetch->hasher = hasher;
    return true;
}

static void download(struct fetch *fetch, const struct bf_indexed_package *package)
{
    const struct bf_listed_file *file = NULL;
    for (size_t i = 0; i < package->listing.count && file == NULL; i++)
        if (bf_same(package->listing.files[i].name, fetch->file))
            file = &package->listing.files[i];
    BF_FREE char *url = file != NULL ? bf_url_resolve(package->url, file->link) : NULL;
    if (url == NULL) {
        refuse(fetch, 404, "the index has no file %s to download", fetch->file);
    } else if (file->hash != NULL && !start_hashing(fetch, file->hash)) {
        refuse(fetch, 403, "the hash of %s is of an unknown kind", fetch->file);
    } else {
        struct bf_http_request request = {
            .url = url, .on_data = bytes_came, .done = download_ended};
        get(fetch, &request);
    }
}

static void pass(struct fetch *fetch)
{
    struct bf_indexed_package *package = BF_TAKE(fetch->package);
    remember(fetch->port->state, package);
    if (fetch->file != NULL) {
        bf_buffer_free(&fetch->body);
        download(fetch, package);
        return;
    }
    const char *type =
        fetch->ecosystem == BF_PYPI ? "text/html; charset=utf-8" : "application/json";
    bf_answer_bytes(BF_TAKE(fetch->request), 200, type, fetch->body.data, fetch->body.length);
    bool is_ageless =
        package->listing.created_at == 0 && !bf_package_is_popular(fetch->ecosystem, fetch->name);
    end(fetch, "ok",
        package->is_allowed ? "allowed by --allow-package"
        : is_ageless        ? "its age is unknown"
                            : NULL);
}

static void judge_on_pool(void *context)
{
    struct fetch *fetch = context;
    struct bf_err err;
    if (bf_indexed_package_judge(fetch->package, &fetch->body, fetch->port_number, &err) < 0)
        fetch->unreadable = err;
}

static void judged(void *context)
{
    struct fetch *fetch = context;
    fetch->in_pool = false;
    if (fetch->port == NULL)
        free_fetch(fetch);
    else if (fetch->unreadable.code != 0)
        refuse(fetch, 502, "the index cannot be used: %s", fetch->unreadable.msg);
    else if (fetch->package->objection == NULL)
        pass(fetch);
    else if (fetch->package->listing.count == 0)
        refuse(fetch, 404, "%s", fetch->package->objection);
    else
        refuse(fetch, 403,
               "%s; only the user who started the box can allow it, with --allow-package %s",
               fetch->package->objection, fetch->name);
}

static void listing_came(void *context, struct bf_http_reply *reply, const struct bf_err *err)
{
    struct fetch *fetch = context;
    fetch->call = NULL;
    if (err != NULL) {
        refuse(fetch, 502, "the index is unreachable");
        bf_log(BF_WARNING, "cannot reach a package index: %s", err->msg);
    } else if (reply->status == 404 || reply->status == 410) {
        fetch->package->objection =
            bf_vet_objection(fetch->ecosystem, fetch->name, &fetch->package->listing, 0);
        judged(fetch);
    } else if (reply->status != 200) {
        refuse(fetch, 502, "the index answered %d", reply->status);
    } else {
        fetch->body = reply->body;
        reply->body = (struct bf_buffer){0};
        fetch->in_pool = true;
        bf_work(fetch->port->session->gateway->loop, judge_on_pool, judged, fetch);
    }
}

static const char *accept_header(const struct fetch *fetch)
{
    if (fetch->ecosystem == BF_PYPI)
        return "Accept: " BF_PYPI_TYPES;
    /* The short form is a fraction of the size, but has no dates. */
    if (fetch->package->is_allowed || bf_package_is_popular(BF_NPM, fetch->name))
        return "Accept: application/vnd.npm.install-v1+json, application/json;q=0.8";
    return "Accept: application/json";
}

static bool is_allowed(const struct bf_route *route, enum bf_ecosystem ecosystem, const char *name)
{
    for (size_t i = 0; i < route->allow_packages.count; i++) {
        BF_FREE char *allowed = bf_package_name(ecosystem, route->allow_packages.items[i]);
        if (bf_same(allowed, name))
            return true;
    }
    return false;
}

static void look_up(struct fetch *fetch, const char *index_url)
{
    fetch->package = BF_NEW(struct bf_indexed_package);
    *fetch->package = (struct bf_indexed_package){
        .ecosystem = fetch->ecosystem,
        .name = bf_strdup(fetch->name),
        .is_allowed = is_allowed(&fetch->port->route, fetch->ecosystem, fetch->name),
        .url = bf_listing_url(fetch->ecosystem, index_url, fetch->name)};
    struct bf_http_request request = {.url = fetch->package->url,
                                      .headers = (const char *[]){accept_header(fetch), NULL},
                                      .decompress = true,
                                      .max_reply = BF_MAX_LISTING_BYTES,
                                      .done = listing_came};
    get(fetch, &request);
}

static void start(struct bf_request *request, enum bf_ecosystem ecosystem, const char *given_name,
                  const char *file)
{
    struct bf_port *port = bf_request_origin(request);
    if (port == NULL) {
        tell_others(request, 503, "the package index has closed");
        return;
    }
    if (port->state == NULL)
        port->state = BF_NEW(struct package_index);
    struct package_index *index = port->state;
    struct fetch *fetch = BF_NEW(struct fetch);
    char *name = bf_package_name(ecosystem, given_name);
    *fetch = (struct fetch){.port = port,
                            .request = request,
                            .ecosystem = ecosystem,
                            .name = name != NULL ? name
                                                 : bf_strndup(given_name, strnlen(given_name, 100)),
                            .file = file != NULL ? bf_strndup(file, strnlen(file, 300)) : NULL,
                            .port_number = (int)port->route.port};
    DL_APPEND(index->fetches, fetch);
    bf_request_on_gone(request, box_left, fetch);

    BF_FREE char *secret = bf_format(BF_SECRET_INDEX "%s", bf_ecosystem_names[ecosystem]);
    const char *index_url = bf_json_text(port->session->secrets, secret);
    const struct bf_indexed_package *package = recall(index, ecosystem, fetch->name);
    if (!bf_strings_has(&port->route.ecosystems, bf_ecosystem_names[ecosystem]))
        refuse(fetch, 403, "--packages does not name %s", bf_ecosystem_names[ecosystem]);
    else if (name == NULL)
        refuse(fetch, 404, "no package can have that name");
    else if (index_url == NULL)
        refuse(fetch, 503, "the worker does not know the index yet; try again");
    else if (file != NULL && package != NULL)
        download(fetch, package);
    else
        look_up(fetch, index_url);
}

static void handle_pypi(BF_UNUSED void *context, struct bf_request *request)
{
    start(request, BF_PYPI, bf_request_param(request, "name"), bf_request_param(request, "file"));
}

static void handle_npm(BF_UNUSED void *context, struct bf_request *request)
{
    BF_FREE char *name = bf_strdup(bf_request_param(request, "path"));
    const char *file = bf_npm_path_split(name);
    start(request, BF_NPM, name, file);
}

static void handle_other(BF_UNUSED void *context, struct bf_request *request)
{
    tell_others(request, 404, "this index only lists and downloads packages");
}

static const struct bf_endpoint endpoints[] = {
    {.method = "GET", .path = "/pypi/simple/{name}/", .handle = handle_pypi},
    {.method = "GET", .path = "/pypi/simple/{name}", .handle = handle_pypi},
    {.method = "GET", .path = "/pypi/files/{name}/{file}", .handle = handle_pypi},
    {.method = "GET", .path = "/npm/{path...}", .handle = handle_npm},
    {.method = "*", .path = "{path...}", .handle = handle_other},
    {0},
};

static void cut(struct bf_port *port)
{
    struct package_index *index = port->state;
    if (index == NULL)
        return;
    while (index->fetches != NULL)
        end(index->fetches, "cut", "the step ended");
    while (index->passed != NULL)
        forget(index, index->passed);
    free(BF_TAKE(port->state));
}

const struct bf_route_service bf_packages_service = {.endpoints = endpoints, .cut = cut};
