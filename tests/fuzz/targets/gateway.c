/* What passes the gateway: a box's requests, and the replies of providers and package indexes. */
#include "fuzz.h"

#include "base/http_server_private.h"
#include "base/text.h"
#include "bench/model/scripted.h"
#include "guard/vet/url.h"
#include "worker/gateway/api/encoding.h"
#include "worker/gateway/api/error.h"
#include "worker/gateway/api/reply.h"
#include "worker/gateway/api/request.h"
#include "worker/gateway/packages/listing.h"
#include "worker/gateway/proxy/request.h"
#include "worker/gateway/session/allow.h"
#include "worker/gateway/session/recording.h"
#include "worker/gateway/session/session.h"

#include <stdlib.h>
#include <string.h>

static struct bf_policy policy = {.model = "m"};

/* Resets the reply. */
static bool was_metered(struct bf_reply *reply)
{
    const struct bf_price price = {.input = 1, .output = 2, .cached = 0.1, .cache_write = 1.25};
    struct bf_usage usage = bf_bill_usage(&reply->reader.bill);
    assert(usage.input >= usage.cached + usage.cache_write);
    assert(bf_bill_cost(&reply->reader.bill, &price) >= 0);
    bool metered = reply->metered;
    bf_reply_reset(reply);
    return metered;
}

/* As an event stream and as a plain reply, of each API. */
static bool fuzz_events(const char *input, size_t length)
{
    bool metered = false;
    const struct bf_dialect *dialects[] = {&bf_chat_dialect, &bf_responses_dialect,
                                           &bf_anthropic_dialect};
    for (size_t i = 0; i < BF_COUNT(dialects); i++) {
        struct bf_said said = {0};
        struct bf_reply reply = {.dialect = dialects[i], .said = &said};
        for (const char *line = input, *end; line < input + length; line = end + 1) {
            end = line + strcspn(line, "\n");
            bf_reply_read_line(&reply, line, end - line);
        }
        metered |= was_metered(&reply);
        bf_reply_read_plain(&reply, input, length);
        metered |= was_metered(&reply);
    }
    return metered;
}

/* A body that the gateway has rewritten must pass as it is, and say the same. */
static bool fuzz_model_request(const char *input, size_t length)
{
    BF_BUFFER body = {0};
    bf_buffer_add(&body, input, length);
    struct bf_inspection first, second;
    struct bf_err err;
    if (bf_inspect_request(&bf_chat_dialect, &policy, &body, &first, &err) < 0)
        return false;
    int status = bf_inspect_request(&bf_chat_dialect, &policy, &body, &second, &err);
    assert(status == 0 && !second.usage_added && second.wants_stream == first.wants_stream);
    BF_AUTO(bf_recording_forget) struct bf_recording recording = {0};
    BF_JSON *line = cJSON_CreateObject();
    BF_BUFFER lines = {0};
    (void)bf_recording_add_request(&recording, line, &bf_chat_dialect, &body, &lines);
    return true;
}

static bool fuzz_encoding(const char *input, size_t length)
{
    enum { LIMIT = 1 << 16 };
    BF_BUFFER body = {0};
    bf_buffer_add(&body, input, length);
    enum bf_encoding encoding = input[0] == '\x1f' ? BF_ENCODING_GZIP : BF_ENCODING_ZSTD;
    size_t room = bf_encoding_room(encoding, &body, LIMIT);
    struct bf_err err;
    if (room > LIMIT || bf_encoding_expand(encoding, &body, LIMIT, &err) < 0)
        return false;
    assert(body.length <= room);
    return true;
}

/* A harness's request to the scripted model of `harness test`. */
static bool fuzz_scripted(const char *input, size_t length)
{
    struct bf_err err;
    BF_JSON *request = bf_json_parse(input, length, &err);
    if (request == NULL)
        return false;
    struct bf_scripted_facts facts = {0};
    struct bf_scripted_reply reply = bf_script_reply(request, &facts);
    assert(reply.text != NULL || reply.arguments != NULL);
    free(reply.text);
    cJSON_Delete(reply.arguments);
    return facts.tool[0] != '\0';
}

/* The proxy must look up the very host that it allowed. */
static bool fuzz_proxy_request(const char *input, size_t length)
{
    BF_STRINGS allow = {0};
    bf_strings_split(&allow, "*.example.test:443 one.test 192.0.2.0/24", " ");
    BF_BUFFER received = {0};
    bf_buffer_add(&received, input, length);
    BF_AUTO(bf_proxy_request_free) struct bf_proxy_request request = {0};
    struct bf_err err;
    if (bf_proxy_request_parse(&received, &request, &err) <= 0 ||
        !bf_allows_target(&allow, &request.target))
        return false;
    assert(request.target.port > 0 && request.target.port <= 65535);
    assert(bf_same(request.host, "one.test") ||
           (bf_ends_with(request.host, ".example.test") && request.target.port == 443) ||
           (bf_starts_with(request.host, "192.0.2.") &&
            request.host[strspn(request.host, "0123456789.")] == '\0'));
    return true;
}

/* The body of a provider's error, then its Retry-After. Accepted if that asks for a wait, or if the
 * body alone takes the blame off the request. */
static bool fuzz_provider_error(const char *input, size_t length)
{
    static const int statuses[] = {0, 400, 401, 402, 403, 413, 429, 503};
    BF_BUFFER body = fuzz_part(input, length, 0);
    for (size_t i = 0; i < BF_COUNT(statuses); i++) {
        struct bf_api_error error = bf_api_error_in_body(statuses[i], &body);
        assert(error.status >= 400 && error.status <= 599 && error.message[0] != '\0');
        assert(statuses[i] == 0 || error.status == statuses[i]);
        assert(error.blame != BF_BLAME_REQUEST || (error.status != 401 && error.status != 402));
        assert(error.blame != BF_BLAME_TROUBLE || error.status > 403);
    }
    BF_BUFFER after = fuzz_part(input, length, 1);
    BF_HTTP_REPLY reply = {0};
    bf_strings_addf(&reply.headers, "retry-after: %s", after.data);
    int64_t wait_ms = bf_retry_after_ms(&reply, 1800000000000);
    assert(wait_ms >= 0);
    return wait_ms > 0 || bf_api_error_in_body(0, &body).blame != BF_BLAME_REQUEST;
}

static void check_link(const char *link, const char *folder, const struct bf_listed_file *file)
{
    BF_FREE char *name = bf_url_escape(file->name);
    assert(link != NULL && bf_starts_with(link, folder) && bf_same(link + strlen(folder), name));
}

/* The page must list the same files, and the index's text must have added no tag to it. */
static void check_pypi_page(const struct bf_listing *listing, const struct bf_buffer *page)
{
    BF_LISTING again = {0};
    struct bf_err err;
    int status = bf_pypi_listing_parse("requests", page->data, page->length, &again, &err);
    assert(status == 0 && again.count == listing->count);
    for (size_t i = 0; i < again.count; i++) {
        const struct bf_listed_file *file = &listing->files[i], *copy = &again.files[i];
        check_link(copy->link, "/pypi/files/requests/", file);
        assert(bf_same(copy->name, file->name) && bf_same(copy->withdrawn, file->withdrawn));
        assert(bf_same(copy->requires_python, file->requires_python));
        assert(bf_same(copy->hash, file->hash) || strchr(file->hash, '&') != NULL);
    }
    size_t tags = 0;
    for (size_t i = 0; i < page->length; i++)
        tags += page->data[i] == '<';
    assert(tags == 5 + 3 * listing->count);
}

/* As JavaScript reads an object that has a key twice. */
static const cJSON *last_member(const cJSON *object, const char *key)
{
    const cJSON *last = NULL, *member;
    cJSON_ArrayForEach(member, object)
        last = bf_same(member->string, key) ? member : last;
    return last;
}

/* Each link must lead to the gateway, and to no other version's file. */
static void check_npm_page(const struct bf_listing *listing, const struct bf_buffer *page)
{
    struct bf_err err;
    BF_JSON *document = bf_json_parse(page->data, page->length, &err);
    const cJSON *versions = last_member(document, "versions"), *version;
    assert((size_t)cJSON_GetArraySize(versions) == listing->count);
    const struct bf_listed_file *file = listing->files;
    cJSON_ArrayForEach(version, versions) {
        const cJSON *dist = last_member(version, "dist");
        if (cJSON_IsObject(dist))
            check_link(cJSON_GetStringValue(last_member(dist, "tarball")),
                       "http://127.0.0.1:80/npm/requests/-/", file);
        for (const struct bf_listed_file *other = listing->files; other < file; other++)
            assert(!bf_same(other->name, file->name));
        file++;
    }
}

static bool rewrite_listing(enum bf_ecosystem ecosystem, const char *input, size_t length)
{
    struct bf_indexed_package *package = BF_NEW(struct bf_indexed_package);
    *package = (struct bf_indexed_package){
        .ecosystem = ecosystem, .name = bf_strdup("requests"), .is_allowed = true};
    BF_BUFFER body = {0};
    bf_buffer_add(&body, input, length);
    struct bf_err err;
    bool passed =
        bf_indexed_package_judge(package, &body, 80, &err) == 0 && package->objection == NULL;
    assert(passed == (body.length > 0));
    if (passed)
        (ecosystem == BF_PYPI ? check_pypi_page : check_npm_page)(&package->listing, &body);
    bf_indexed_package_free(package);
    return passed;
}

/* An index's page for a package, as the box gets it. */
static bool fuzz_index_page(const char *input, size_t length)
{
    bool is_pypi = rewrite_listing(BF_PYPI, input, length);
    return rewrite_listing(BF_NPM, input, length) || is_pypi;
}

/* Whatever a box asks for, the real index must be asked for one entry of its own folder. */
static bool check_package_path(struct bf_request *request)
{
    static const char index[] = "https://index.test/simple/";
    const struct bf_endpoint *endpoint = bf_packages_service.endpoints;
    while (!bf_request_matches(request, endpoint->path))
        endpoint++;
    enum bf_ecosystem ecosystem = bf_starts_with(endpoint->path, "/npm/") ? BF_NPM : BF_PYPI;
    BF_FREE char *given =
        bf_strdup(bf_request_param(request, ecosystem == BF_NPM ? "path" : "name"));
    if (given == NULL)
        return false;
    const char *file = ecosystem == BF_NPM ? bf_npm_path_split(given) : NULL;
    assert(file == NULL || strchr(file, '/') == NULL);
    BF_FREE char *name = bf_package_name(ecosystem, given);
    if (name == NULL)
        return false;
    BF_FREE char *again = bf_package_name(ecosystem, name);
    assert(bf_same(again, name));
    BF_FREE char *url = bf_listing_url(ecosystem, index, name);
    const char *entry = url + strlen(index);
    assert(bf_starts_with(url, index) && entry[0] != '\0' && entry[0] != '.');
    assert(bf_same(entry + strcspn(entry, "/\\?#: \t\r\n"), ecosystem == BF_PYPI ? "/" : ""));
    return true;
}

/* No key, account or second line may go on, and what does go on must pass again as it is. */
static bool check_headers(const struct bf_request *request)
{
    static const char *const barred[] = {"authorization",       "x-api-key",       "cookie", "host",
                                         "openai-organization", "content-encoding"};
    BF_STRINGS betas = {0}, passed = {0}, again = {0};
    bf_strings_add(&betas, "allowed");
    struct bf_err err;
    if (bf_headers_take(request, &betas, &passed, &err) < 0)
        return false;
    for (size_t i = 0; i < BF_COUNT(barred); i++)
        assert(bf_http_find_header(&passed, barred[i]) == NULL);
    const char *beta = bf_http_find_header(&passed, "anthropic-beta");
    assert(beta == NULL || strstr(beta, "mcp-client") == NULL);
    int status = bf_headers_take(&(struct bf_request){.headers = passed}, &betas, &again, &err);
    assert(status == 0 && again.count == passed.count);
    for (size_t i = 0; i < passed.count; i++)
        assert(strpbrk(passed.items[i], "\r\n") == NULL &&
               bf_same(passed.items[i], again.items[i]));
    return passed.count > 0;
}

/* A path, then a header on each line. Accepted if it names a package or a header goes on. */
static bool fuzz_request_head(const char *input, size_t length)
{
    BF_BUFFER path = fuzz_part(input, length, 0), headers = fuzz_part(input, length, 1);
    struct bf_request request = {.path = path.data};
    bf_strings_split(&request.headers, headers.data, "\n");
    bool names_package = check_package_path(&request), passes = check_headers(&request);
    bf_strings_free(&request.headers);
    bf_strings_free(&request.params);
    return names_package || passes;
}

const struct fuzz_target gateway_targets[] = {{"events", fuzz_events},
                                              {"model_request", fuzz_model_request},
                                              {"proxy_request", fuzz_proxy_request},
                                              {"encoding", fuzz_encoding},
                                              {"scripted", fuzz_scripted},
                                              {"provider_error", fuzz_provider_error},
                                              {"index_page", fuzz_index_page},
                                              {"request_head", fuzz_request_head},
                                              {0}};
