#include "guard/vet/url.h"

#include "base/memory.h"
#include "base/text.h"

#include <curl/curl.h>
#include <string.h>

#define BF_URL BF_AUTO(drop_url) CURLU

static void drop_url(CURLU **url)
{
    curl_url_cleanup(*url);
}

char *bf_listing_url(enum bf_ecosystem ecosystem, const char *index, const char *name)
{
    const char *separator = bf_ends_with(index, "/") ? "" : "/";
    const char *slash = strchr(name, '/');
    if (slash != NULL)
        return bf_format("%s%s%.*s%%2f%s", index, separator, (int)(slash - name), name, slash + 1);
    return bf_format("%s%s%s%s", index, separator, name, ecosystem == BF_PYPI ? "/" : "");
}

static char *part_of(CURLU *url, CURLUPart part)
{
    char *text = NULL;
    curl_url_get(url, part, &text, part == CURLUPART_PORT ? CURLU_DEFAULT_PORT : 0);
    char *copy = bf_strdup(text);
    curl_free(text);
    return copy;
}

static bool share_part(CURLU *a, CURLU *b, CURLUPart part)
{
    BF_FREE char *left = part_of(a, part);
    BF_FREE char *right = part_of(b, part);
    return bf_same(left, right);
}

static void copy_part(CURLU *from, CURLU *to, CURLUPart part)
{
    BF_FREE char *text = part_of(from, part);
    if (text != NULL)
        curl_url_set(to, part, text, 0);
}

char *bf_url_resolve(const char *base, const char *link)
{
    BF_URL *origin = curl_url();
    if (curl_url_set(origin, CURLUPART_URL, base, 0) != CURLUE_OK)
        return NULL;
    BF_URL *url = curl_url_dup(origin);
    if (link[0] != '\0' && curl_url_set(url, CURLUPART_URL, link, 0) != CURLUE_OK)
        return NULL;
    curl_url_set(url, CURLUPART_FRAGMENT, NULL, 0);
    if (share_part(origin, url, CURLUPART_SCHEME) && share_part(origin, url, CURLUPART_HOST) &&
        share_part(origin, url, CURLUPART_PORT)) {
        copy_part(origin, url, CURLUPART_USER);
        copy_part(origin, url, CURLUPART_PASSWORD);
    }
    BF_FREE char *scheme = part_of(url, CURLUPART_SCHEME);
    return bf_same(scheme, "http") || bf_same(scheme, "https") ? part_of(url, CURLUPART_URL) : NULL;
}

/* By hand, since requirements name schemes that curl does not know, such as git+ssh. */
char *bf_url_shown(const char *url)
{
    const char *scheme_end = strstr(url, "://");
    const char *start = scheme_end != NULL ? scheme_end + strlen("://") : url;
    const char *at = memrchr(start, '@', strcspn(start, "/"));
    const char *host = at != NULL ? at + 1 : start;
    return bf_format("%.*s%.*s", (int)(start - url), url, (int)strcspn(host, "?#"), host);
}
