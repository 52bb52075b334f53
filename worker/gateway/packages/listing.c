#include "worker/gateway/packages/listing.h"

#include "base/files.h"
#include "base/http_client.h"
#include "base/text.h"
#include "base/units.h"
#include "guard/vet/url.h"
#include "guard/vet/verdict.h"

#include <stdlib.h>
#include <string.h>
#include <uthash.h>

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

static void write_pypi_page(const struct bf_indexed_package *package, struct bf_buffer *page)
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

/* Of two members with one key we read the first and npm the last, so the later ones go. */
static cJSON *only_member(cJSON *object, const char *key)
{
    cJSON *first = bf_json_get(object, key);
    for (cJSON *member = first != NULL ? first->next : NULL, *next; member != NULL; member = next) {
        next = member->next;
        if (bf_same(member->string, key))
            cJSON_Delete(cJSON_DetachItemViaPointer(object, member));
    }
    return first;
}

/* A box asks for a file by its name alone, and a registry may call every version's package.tgz. */
static void make_names_distinct(struct bf_listing *listing)
{
    struct taken_name {
        UT_hash_handle hh;
    } *taken = NULL;
    BF_FREE struct taken_name *slots = bf_calloc(listing->count, sizeof *slots);
    for (size_t i = 0; i < listing->count; i++) {
        struct bf_listed_file *file = &listing->files[i];
        for (struct taken_name *twin;;) {
            HASH_FIND(hh, taken, file->name, strlen(file->name), twin);
            if (twin == NULL)
                break;
            BF_FREE char *name = file->name;
            file->name = bf_format("%zu-%s", i, name);
        }
        HASH_ADD_KEYPTR(hh, taken, file->name, strlen(file->name), &slots[i]);
    }
    HASH_CLEAR(hh, taken);
}

/* The listing has one file for each of the document's versions, in their order. */
static void write_npm_page(const struct bf_indexed_package *package, int port, cJSON *document,
                           struct bf_buffer *page)
{
    const struct bf_listed_file *file = package->listing.files;
    cJSON *version;
    cJSON_ArrayForEach(version, only_member(document, "versions")) {
        BF_FREE char *name = bf_url_escape((file++)->name);
        BF_FREE char *link =
            bf_format("http://127.0.0.1:%d/npm/%s/-/%s", port, package->name, name);
        cJSON *dist = only_member(version, "dist");
        only_member(dist, "tarball");
        if (cJSON_IsObject(dist))
            bf_json_set_text(dist, "tarball", link);
    }
    BF_FREE char *text = bf_json_print(document);
    bf_buffer_add_text(page, text);
}

int bf_indexed_package_judge(struct bf_indexed_package *package, struct bf_buffer *body, int port,
                             struct bf_err *err)
{
    struct bf_listing *listing = &package->listing;
    size_t length = body->length;
    BF_FREE char *text = bf_buffer_take(body);
    BF_JSON *document = NULL;
    if (package->ecosystem == BF_PYPI
            ? bf_pypi_listing_parse(package->name, text, length, listing, err) < 0
            : (document = bf_npm_listing_parse(text, length, listing, err)) == NULL)
        return -1;
    if (!package->is_allowed || listing->count == 0)
        package->objection =
            bf_vet_objection(package->ecosystem, package->name, listing, bf_wall_ms());
    if (package->objection == NULL && document != NULL) {
        make_names_distinct(listing);
        write_npm_page(package, port, document, body);
    } else if (package->objection == NULL) {
        write_pypi_page(package, body);
    }
    return 0;
}

void bf_indexed_package_free(struct bf_indexed_package *package)
{
    if (package == NULL)
        return;
    bf_listing_free(&package->listing);
    free(package->name);
    free(package->url);
    free(package->objection);
    free(package);
}

const char *bf_npm_path_split(char *path)
{
    char *separator = strstr(path, "/-/");
    if (separator != NULL)
        *separator = '\0';
    char *slash = strcasestr(path, "%2f");
    if (slash != NULL) {
        *slash = '/';
        memmove(slash + 1, slash + strlen("%2f"), strlen(slash + strlen("%2f")) + 1);
    }
    return separator != NULL ? bf_path_name(separator + 1) : NULL;
}
