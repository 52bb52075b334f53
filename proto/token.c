#include "proto/token.h"

#include "base/files.h"
#include "base/hash.h"
#include "base/text.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum { MAX_TOKEN_FILE = 4096 };

static bool is_one_word(const char *text)
{
    for (const unsigned char *byte = (const unsigned char *)text; *byte != '\0'; byte++)
        if (*byte <= ' ' || *byte > '~')
            return false;
    return text[0] != '\0';
}

char *bf_token_load(const char *file, struct bf_err *err)
{
    BF_BUFFER text = {0};
    const char *variable = getenv("BOXFLEET_TOKEN");
    if (file == NULL && (variable == NULL || variable[0] == '\0')) {
        bf_err_set(err, BF_EINPUT,
                   "this scheduler needs a token: give --token-file FILE or set BOXFLEET_TOKEN. It "
                   "wrote client.token and worker.token into its state folder");
        return NULL;
    }
    if (file == NULL) {
        bf_buffer_add_text(&text, variable);
    } else if (bf_file_read_text(file, MAX_TOKEN_FILE, &text, err) < 0) {
        err->code = BF_EINPUT;
        return NULL;
    }
    BF_FREE char *copy = bf_buffer_take(&text);
    const char *token = bf_trim(copy);
    if (is_one_word(token))
        return bf_strdup(token);
    bf_err_set(err, BF_EINPUT, "%s must hold a token and nothing else: one word, such as bfc_...",
               file != NULL ? file : "BOXFLEET_TOKEN");
    return NULL;
}

static bool is_loopback(const char *authority)
{
    size_t length = strcspn(authority, ":/");
    return bf_starts_with(authority, "[::1]") ||
           (length == strlen("localhost") && strncasecmp(authority, "localhost", length) == 0) ||
           (bf_starts_with(authority, "127.") && strspn(authority, "0123456789.") == length);
}

static int read_url(const char *text, struct bf_address *out, struct bf_err *err)
{
    BF_FREE char *copy = bf_strdup(text);
    const char *url = bf_trim(copy);
    const char *scheme_end = strstr(url, "://");
    const char *authority = scheme_end != NULL ? scheme_end + 3 : url;
    bool loopback = is_loopback(authority);
    bool secure = scheme_end != NULL ? strncasecmp(url, "https://", 8) == 0
                                     : !loopback || out->peer.pin != NULL;
    size_t length = strlen(authority);
    while (length > 0 && authority[length - 1] == '/')
        length--;
    if (length == 0 || !is_one_word(url) || strpbrk(authority, "@?#") != NULL ||
        (scheme_end != NULL && !secure && strncasecmp(url, "http://", 7) != 0))
        return bf_fail(err, BF_EINPUT,
                       "\"%s\" is not a scheduler's address, such as https://head:7878", url);
    if (!secure && !loopback)
        return bf_fail(
            err, BF_EINPUT,
            "%s would send the token unencrypted; beyond loopback a scheduler serves https://%s",
            url, authority);
    out->url = bf_format("%s://%.*s", secure ? "https" : "http", (int)length, authority);
    out->peer.proxy_from_env = !loopback;
    return 0;
}

int bf_address_open(const char *url, const char *token_file, struct bf_address *out,
                    struct bf_err *err)
{
    *out = (struct bf_address){0};
    if (bf_starts_with(url, "unix:")) {
        out->url = bf_strdup("http://localhost");
        out->peer.unix_socket = out->socket = bf_strdup(url + strlen("unix:"));
        return 0;
    }
    out->peer.bearer = out->token = bf_token_load(token_file, err);
    if (out->token == NULL)
        return -1;
    const char *dot = strchr(out->token, '.');
    if (dot != NULL && bf_is_digest(dot + 1))
        out->peer.pin = dot + 1;
    if (read_url(url, out, err) == 0)
        return 0;
    bf_address_free(out);
    return -1;
}

void bf_address_free(struct bf_address *address)
{
    free(address->url);
    free(address->token);
    free(address->socket);
    *address = (struct bf_address){0};
}
