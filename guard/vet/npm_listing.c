#include "guard/vet/listing.h"

#include "base/buffer.h"
#include "base/files.h"
#include "base/text.h"
#include "base/units.h"

#include <gnutls/gnutls.h>
#include <string.h>

/* Descriptions that were cut in the middle of an emoji are common, and cJSON refuses a document for
 * one half of a surrogate pair. Nothing that matters here is outside ASCII. */
static void replace_surrogates(char *text)
{
    while ((text = strchr(text, '\\')) != NULL && text[1] != '\0') {
        if (text[1] == 'u' && strspn(text + 2, "0123456789abcdefABCDEF") >= 4 &&
            (text[2] == 'd' || text[2] == 'D') && text[3] >= '8')
            memcpy(text + 2, (char[]){'f', 'f', 'f', 'd'}, 4);
        text += 2;
    }
}

/* From the first of "sha512-BASE64 ...", or else from the older SHA-1. */
static char *hash_of(const cJSON *dist)
{
    const char *integrity = bf_json_text(dist, "integrity");
    const char *dash = integrity != NULL ? strchr(integrity, '-') : NULL;
    if (dash == NULL) {
        const char *sha1 = bf_json_text(dist, "shasum");
        return sha1 != NULL ? bf_format("sha1=%s", sha1) : NULL;
    }
    struct bf_buffer hash = {0};
    bf_buffer_printf(&hash, "%.*s=", (int)(dash - integrity), integrity);
    gnutls_datum_t encoded = {(unsigned char *)dash + 1, (unsigned)strcspn(dash + 1, " ?")};
    gnutls_datum_t digest;
    if (gnutls_base64_decode2(&encoded, &digest) == 0) {
        for (unsigned i = 0; i < digest.size; i++)
            bf_buffer_printf(&hash, "%02x", digest.data[i]);
        gnutls_free(digest.data);
    }
    return bf_buffer_take(&hash);
}

static void add_version(struct bf_listing *listing, const cJSON *version)
{
    const cJSON *dist = bf_json_get(version, "dist");
    const char *link = bf_json_text(dist, "tarball");
    const char *deprecated = bf_json_text(version, "deprecated");
    struct bf_listed_file *file = BF_APPEND(listing->files, listing->count);
    file->version = bf_strdup(version->string);
    file->link = bf_strdup(link != NULL ? link : "");
    BF_FREE char *path = bf_strndup(file->link, strcspn(file->link, "?#"));
    file->name = bf_strdup(bf_path_name(path));
    file->hash = hash_of(dist);
    if (deprecated != NULL && deprecated[0] != '\0')
        file->withdrawn = bf_strdup(deprecated);
    else if (bf_json_flag(version, "deprecated"))
        file->withdrawn = bf_strdup("");
}

static int64_t earliest_time(const cJSON *times)
{
    int64_t earliest = 0;
    const cJSON *item;
    cJSON_ArrayForEach(item, times) {
        int64_t time;
        struct bf_err ignored;
        if (cJSON_IsString(item) && !bf_same(item->string, "modified") &&
            bf_parse_time(item->valuestring, &time, &ignored) == 0 &&
            (earliest == 0 || time < earliest))
            earliest = time;
    }
    return earliest;
}

static bool names_repository(const cJSON *object)
{
    const cJSON *repository = bf_json_get(object, "repository");
    const char *url =
        cJSON_IsString(repository) ? repository->valuestring : bf_json_text(repository, "url");
    return url != NULL && url[0] != '\0';
}

cJSON *bf_npm_listing_parse(char *text, size_t length, struct bf_listing *listing,
                            struct bf_err *err)
{
    if (length > 0)
        replace_surrogates(text);
    BF_JSON *document = bf_json_parse(text, length, err);
    const cJSON *versions = bf_json_get(document, "versions");
    /* A package that was unpublished has a name and no versions. */
    if (versions != NULL ? !cJSON_IsObject(versions) : bf_json_text(document, "name") == NULL) {
        bf_err_set(err, BF_EUNREACHABLE, "its response is not package metadata");
        return NULL;
    }
    const cJSON *version;
    cJSON_ArrayForEach(version, versions)
        add_version(listing, version);

    const char *latest = bf_json_text(bf_json_get(document, "dist-tags"), "latest");
    if (latest == NULL && listing->count > 0)
        latest = listing->files[listing->count - 1].version;
    listing->latest = bf_strdup(latest);
    const cJSON *times = bf_json_get(document, "time");
    listing->created_at = earliest_time(times);
    /* An abbreviated document has neither times nor repositories. */
    if (names_repository(document) || (latest && names_repository(bf_json_get(versions, latest))))
        listing->source = BF_SOURCE_NAMED;
    else if (times != NULL)
        listing->source = BF_SOURCE_NONE;
    return BF_TAKE(document);
}
