/* Asks the real index about a package, and makes the box's copy of its answer, in which every link
 * leads back here. A listing can be many megabytes, so it is read on the pool. */
#include "worker/gateway/packages.h"

#include "base/log.h"
#include "base/text.h"
#include "base/units.h"
#include "guard/vet/url.h"
#include "guard/vet/verdict.h"

#include <string.h>

static void add_escaped(struct bf_buffer *page, const char *text)
{
    for (; *text != '\0'; text++) {
        if (strchr("&<>\"", *text) != NULL)
            bf_buffer_printf(page, "&#%d;", *text);
        else
            bf_buffer_add(page, text, 1);
    }
}

static void add_attribute(struct bf_buffer *page, const char *name, const char *value)
{
    if (value == NULL)
        return;
    bf_buffer_printf(page, " %s=\"", name);
    add_escaped(page, value);
    bf_buffer_add_text(page, "\"");
}

static void write_pypi_page(const struct bf_passed_package *package, struct bf_buffer *page)
{
    bf_buffer_add_text(page, "<!DOCTYPE html>\n<html><body>\n");
    for (size_t i = 0; i < package->listing.count; i++) {
        const struct bf_listed_file *file = &package->listing.files[i];
        BF_FREE char *name = bf_url_escape(file->name);
        BF_FREE char *link = bf_format("/pypi/files/%s/%s%s%s", package->name, name,
                                       file->hash ? "#" : "", file->hash ? file->hash : "");
        bf_buffer_add_text(page, "<a");
        add_attribute(page, "href", link);
        add_attribute(page, "data-requires-python", file->requires_python);
        add_attribute(page, "data-yanked", file->withdrawn);
        bf_buffer_add_text(page, ">");
        add_escaped(page, file->name);
        bf_buffer_add_text(page, "</a><br>\n");
    }
    bf_buffer_add_text(page, "</body></html>\n");
}

/* The listing has one file for each of the document's versions, in their order. */
static void write_npm_page(const struct bf_errand *errand, cJSON *document, struct bf_buffer *page)
{
    const struct bf_listed_file *file = errand->package->listing.files;
    cJSON *version;
    cJSON_ArrayForEach(version, bf_json_get(document, "versions")) {
        BF_FREE char *name = bf_url_escape((file++)->name);
        BF_FREE char *link = bf_format("http://127.0.0.1:%d/npm/%s/-/%s", (int)errand->port_number,
                                       errand->name, name);
        cJSON *dist = bf_json_get(version, "dist");
        if (cJSON_IsObject(dist))
            bf_json_set_text(dist, "tarball", link);
    }
    BF_FREE char *text = bf_json_print(document);
    bf_buffer_add_text(page, text);
}

static void judge_on_pool(void *context)
{
    struct bf_errand *errand = context;
    struct bf_listing *listing = &errand->package->listing;
    size_t length = errand->body.length;
    BF_FREE char *text = bf_buffer_take(&errand->body);
    struct bf_err err;
    BF_JSON *document = NULL;
    bool is_read = errand->ecosystem == BF_PYPI
                       ? bf_pypi_listing_parse(errand->name, text, length, listing, &err) == 0
                       : (document = bf_npm_listing_parse(text, length, listing, &err)) != NULL;
    if (!is_read) {
        errand->trouble = bf_strdup(err.msg);
        return;
    }
    if (!errand->is_allowed || listing->count == 0)
        errand->objection =
            bf_vet_objection(errand->ecosystem, errand->name, listing, bf_wall_ms());
    if (errand->objection != NULL || errand->file != NULL)
        return;
    if (document != NULL)
        write_npm_page(errand, document, &errand->body);
    else
        write_pypi_page(errand->package, &errand->body);
}

static void pass(struct bf_errand *errand)
{
    struct bf_passed_package *package = BF_TAKE(errand->package);
    bf_package_index_remember(errand->index, package);
    if (errand->file != NULL) {
        bf_errand_download(errand, package);
        return;
    }
    const char *type =
        errand->ecosystem == BF_PYPI ? "text/html; charset=utf-8" : "application/json";
    bf_answer_bytes(BF_TAKE(errand->request), 200, type, errand->body.data, errand->body.length);
    bool is_ageless =
        package->listing.created_at == 0 && !bf_package_is_popular(errand->ecosystem, errand->name);
    bf_errand_end(errand, "ok",
                  errand->is_allowed ? "allowed by --allow-package"
                  : is_ageless       ? "its age is unknown"
                                     : NULL);
}

static void judged(void *context)
{
    struct bf_errand *errand = context;
    errand->in_pool = false;
    if (errand->index == NULL)
        bf_errand_free(errand);
    else if (errand->trouble != NULL)
        bf_errand_refuse(errand, 502, "the index cannot be used: %s", errand->trouble);
    else if (errand->objection == NULL)
        pass(errand);
    else if (errand->package->listing.count == 0)
        bf_errand_refuse(errand, 404, "%s", errand->objection);
    else
        bf_errand_refuse(errand, 403,
                         "%s; only the person outside can allow it, with --allow-package %s",
                         errand->objection, errand->name);
}

static void listing_came(void *context, struct bf_http_reply *reply, const struct bf_err *err)
{
    struct bf_errand *errand = context;
    errand->call = NULL;
    if (err != NULL) {
        bf_errand_refuse(errand, 502, "the index is out of reach");
        bf_log(BF_WARNING, "cannot reach a package index: %s", err->msg);
    } else if (reply->status == 404 || reply->status == 410) {
        errand->objection =
            bf_vet_objection(errand->ecosystem, errand->name, &errand->package->listing, 0);
        judged(errand);
    } else if (reply->status != 200) {
        bf_errand_refuse(errand, 502, "the index answered %d", reply->status);
    } else {
        errand->body = reply->body;
        reply->body = (struct bf_buffer){0};
        errand->in_pool = true;
        bf_work(errand->index->port->session->gateway->loop, judge_on_pool, judged, errand);
    }
}

static const char *accept_header(const struct bf_errand *errand)
{
    if (errand->ecosystem == BF_PYPI)
        return "Accept: " BF_PYPI_TYPES;
    /* The short form is a fraction of the size, but has no dates. */
    if (errand->is_allowed || bf_package_is_popular(BF_NPM, errand->name))
        return "Accept: application/vnd.npm.install-v1+json, application/json;q=0.8";
    return "Accept: application/json";
}

void bf_errand_look_up(struct bf_errand *errand, const char *index_url)
{
    errand->package = BF_NEW(struct bf_passed_package);
    *errand->package = (struct bf_passed_package){
        .ecosystem = errand->ecosystem,
        .name = bf_strdup(errand->name),
        .url = bf_listing_url(errand->ecosystem, index_url, errand->name)};
    struct bf_http_request request = {.url = errand->package->url,
                                      .headers = (const char *[]){accept_header(errand), NULL},
                                      .decompress = true,
                                      .max_reply = BF_MAX_LISTING_BYTES,
                                      .done = listing_came};
    bf_errand_get(errand, &request);
}
