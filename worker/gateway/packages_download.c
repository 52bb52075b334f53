/* Passes a file on as it comes, so that the installer does not time out on a large one, but holds
 * its end back until its hash is known to be the one that the index lists. */
#include "worker/gateway/packages.h"

#include "base/text.h"
#include "guard/vet/url.h"

#include <string.h>
#include <strings.h>

enum { HELD_BYTES = 256 * 1024 }; /* a smaller file can still be refused with the reason */

#define FILE_TYPE "application/octet-stream"

static void box_drained(void *context)
{
    struct bf_errand *errand = context;
    if (errand->call != NULL)
        bf_http_resume(errand->call);
}

static void bytes_came(void *context, const char *bytes, size_t length)
{
    struct bf_errand *errand = context;
    if (errand->hasher != NULL)
        gnutls_hash(errand->hasher, bytes, length);
    bf_buffer_add(&errand->unsent, bytes, length);
    if (errand->unsent.length <= HELD_BYTES)
        return;
    if (!errand->answering)
        bf_answer_begin(errand->request, 200, FILE_TYPE, box_drained, errand);
    errand->answering = true;
    size_t all_but_one = errand->unsent.length - 1;
    if (!bf_answer_write(errand->request, errand->unsent.data, all_but_one))
        bf_http_pause(errand->call);
    bf_buffer_consume(&errand->unsent, all_but_one);
}

static bool hash_matches(struct bf_errand *errand)
{
    unsigned char digest[64];
    gnutls_hash_deinit(BF_TAKE(errand->hasher), digest);
    BF_BUFFER hex = {0};
    for (unsigned i = 0; i < gnutls_hash_get_len(errand->algorithm); i++)
        bf_buffer_printf(&hex, "%02x", digest[i]);
    return strcasecmp(hex.data, strchr(errand->hash, '=') + 1) == 0;
}

static void download_ended(void *context, struct bf_http_reply *reply, const struct bf_err *err)
{
    struct bf_errand *errand = context;
    errand->call = NULL;
    if (err != NULL) {
        bf_errand_refuse(errand, 502, "the download of %s broke off", errand->file);
    } else if (reply->status != 200) {
        bf_errand_refuse(errand, 502, "the index answered %d for %s", reply->status, errand->file);
    } else if (errand->hash != NULL && !hash_matches(errand)) {
        bf_errand_refuse(errand, 403, "the hash of %s is not the one that the index lists",
                         errand->file);
    } else {
        struct bf_request *request = BF_TAKE(errand->request);
        const char *rest = bf_buffer_text(&errand->unsent);
        if (errand->answering) {
            bf_answer_write(request, rest, errand->unsent.length);
            bf_answer_end(request, true);
        } else {
            bf_answer_bytes(request, 200, FILE_TYPE, rest, errand->unsent.length);
        }
        bf_errand_end(errand, "ok", errand->hash != NULL ? NULL : "the index lists no hash");
    }
}

static bool start_hashing(struct bf_errand *errand, const char *hash)
{
    BF_FREE char *algorithm = bf_strndup(hash, strcspn(hash, "="));
    errand->hash = bf_strdup(hash);
    errand->algorithm = gnutls_digest_get_id(algorithm);
    gnutls_hash_hd_t hasher;
    if (strchr(hash, '=') == NULL || gnutls_hash_init(&hasher, errand->algorithm) < 0)
        return false;
    errand->hasher = hasher;
    return true;
}

void bf_errand_download(struct bf_errand *errand, const struct bf_passed_package *package)
{
    const struct bf_listed_file *file = NULL;
    for (size_t i = 0; i < package->listing.count && file == NULL; i++)
        if (bf_same(package->listing.files[i].name, errand->file))
            file = &package->listing.files[i];
    BF_FREE char *url = file != NULL ? bf_url_resolve(package->url, file->link) : NULL;
    if (url == NULL) {
        bf_errand_refuse(errand, 404, "the index has no file %s to download", errand->file);
    } else if (file->hash != NULL && !start_hashing(errand, file->hash)) {
        bf_errand_refuse(errand, 403, "the hash of %s is of an unknown kind", errand->file);
    } else {
        struct bf_http_request request = {
            .url = url, .on_data = bytes_came, .done = download_ended};
        bf_errand_get(errand, &request);
    }
}
