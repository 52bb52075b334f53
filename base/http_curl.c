/* How libcurl reaches a peer, and how its failures and replies are read. */
#include "base/http_client_private.h"

#include "base/files.h"
#include "base/text.h"
#include "base/version.h"

#include <errno.h>
#include <fcntl.h>
#include <gnutls/gnutls.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/un.h>
#include <unistd.h>

enum { CONNECT_SECONDS = 15, KEEPALIVE_SECONDS = 15, MAX_SHOWN_BYTES = 600 };

static void start_once(void)
{
    if (curl_global_init(CURL_GLOBAL_DEFAULT) != CURLE_OK)
        abort();
}

void bf_curl_start(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    (void)pthread_once(&once, start_once);
}

static char *server_of(const char *url)
{
    const char *scheme_end = strstr(url, "://");
    const char *host = scheme_end != NULL ? scheme_end + 3 : url;
    const char *end = host + strcspn(host, "/?#");
    const char *at = memrchr(host, '@', (size_t)(end - host));
    if (at != NULL)
        host = at + 1;
    return bf_strndup(host, (size_t)(end - host));
}

static void use_unix_socket(struct bf_curl *curl, const char *path)
{
    if (strlen(path) < sizeof((struct sockaddr_un){0}).sun_path) {
        curl_easy_setopt(curl->easy, CURLOPT_UNIX_SOCKET_PATH, path);
        return;
    }
    BF_FREE char *parent = bf_path_parent(path);
    curl->socket_folder = open(parent, O_PATH | O_DIRECTORY | O_CLOEXEC);
    BF_FREE char *by_fd = bf_format("/proc/self/fd/%d/%s", curl->socket_folder, bf_path_name(path));
    curl_easy_setopt(curl->easy, CURLOPT_UNIX_SOCKET_PATH, by_fd);
    /* The same number may stand for another folder next time. */
    curl_easy_setopt(curl->easy, CURLOPT_FORBID_REUSE, 1L);
}

/* A pin that is not hex decodes to nothing, and so matches no key. */
static void use_pin(CURL *easy, const char *pin)
{
    gnutls_datum_t hex = {(unsigned char *)pin, (unsigned)strlen(pin)};
    gnutls_datum_t bytes = {0};
    gnutls_datum_t base64 = {0};
    if (gnutls_hex_decode2(&hex, &bytes) >= 0)
        (void)gnutls_base64_encode2(&bytes, &base64);
    BF_FREE char *option =
        bf_format("sha256//%.*s", (int)base64.size, base64.data != NULL ? (char *)base64.data : "");
    gnutls_free(bytes.data);
    gnutls_free(base64.data);
    curl_easy_setopt(easy, CURLOPT_PINNEDPUBLICKEY, option);
    curl_easy_setopt(easy, CURLOPT_SSL_VERIFYPEER, 0L);
    curl_easy_setopt(easy, CURLOPT_SSL_VERIFYHOST, 0L);
    curl_easy_setopt(easy, CURLOPT_CAINFO, NULL);
    curl_easy_setopt(easy, CURLOPT_CAPATH, NULL);
}

static curl_socket_t open_if_allowed(void *context, BF_UNUSED curlsocktype purpose,
                                     struct curl_sockaddr *to)
{
    struct bf_curl *curl = context;
    if (curl->may_connect(&to->addr))
        return socket(to->family, to->socktype | SOCK_CLOEXEC, to->protocol);
    curl->forbidden = true;
    return CURL_SOCKET_BAD;
}

static void use_peer(struct bf_curl *curl, const struct bf_http_peer *peer)
{
    CURL *easy = curl->easy;
    if (peer->unix_socket != NULL)
        use_unix_socket(curl, peer->unix_socket);
    curl->may_connect = peer->may_connect;
    if (peer->may_connect != NULL) {
        curl_easy_setopt(easy, CURLOPT_OPENSOCKETFUNCTION, open_if_allowed);
        curl_easy_setopt(easy, CURLOPT_OPENSOCKETDATA, curl);
    }
    const char *ca_file = peer->ca_file != NULL ? peer->ca_file : getenv("SSL_CERT_FILE");
    if (ca_file != NULL && ca_file[0] != '\0')
        curl_easy_setopt(easy, CURLOPT_CAINFO, ca_file);
    if (peer->pin != NULL)
        use_pin(easy, peer->pin);
    curl_easy_setopt(easy, CURLOPT_SSLCERT, peer->cert_file);
    curl_easy_setopt(easy, CURLOPT_SSLKEY, peer->key_file);
    if (peer->proxy != NULL || !peer->proxy_from_env) {
        curl_easy_setopt(easy, CURLOPT_PROXY, peer->proxy != NULL ? peer->proxy : "");
        curl_easy_setopt(easy, CURLOPT_NOPROXY, peer->no_proxy != NULL ? peer->no_proxy : "");
    }
}

static int close_on_exec(BF_UNUSED void *unused, curl_socket_t fd, BF_UNUSED curlsocktype purpose)
{
    return fcntl(fd, F_SETFD, FD_CLOEXEC) == 0 ? CURL_SOCKOPT_OK : CURL_SOCKOPT_ERROR;
}

void bf_curl_open(struct bf_curl *curl, const struct bf_http_request *request)
{
    bf_curl_start();
    const char *socket = request->peer.unix_socket;
    *curl = (struct bf_curl){.easy = curl_easy_init(),
                             .where = socket != NULL ? bf_strdup(socket) : server_of(request->url),
                             .socket_folder = -1};
    CURL *easy = curl->easy;
    if (easy == NULL)
        abort();
    double connect = request->connect_seconds > 0 ? request->connect_seconds : CONNECT_SECONDS;
    curl_easy_setopt(easy, CURLOPT_URL, request->url);
    curl_easy_setopt(easy, CURLOPT_PROTOCOLS_STR, "http,https");
    curl_easy_setopt(easy, CURLOPT_ERRORBUFFER, curl->message);
    curl_easy_setopt(easy, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(easy, CURLOPT_SOCKOPTFUNCTION, close_on_exec);
    curl_easy_setopt(easy, CURLOPT_USERAGENT, "boxfleet/" BF_VERSION);
    /* A paused HTTP/2 stream goes on filling memory, so it would give no back-pressure. */
    curl_easy_setopt(easy, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
    curl_easy_setopt(easy, CURLOPT_SUPPRESS_CONNECT_HEADERS, 1L);
    curl_easy_setopt(easy, CURLOPT_CONNECTTIMEOUT_MS, (long)(connect * 1000));
    curl_easy_setopt(easy, CURLOPT_TCP_KEEPALIVE, (long)(socket == NULL));
    curl_easy_setopt(easy, CURLOPT_TCP_KEEPIDLE, (long)KEEPALIVE_SECONDS);
    curl_easy_setopt(easy, CURLOPT_TCP_KEEPINTVL, (long)KEEPALIVE_SECONDS);
    use_peer(curl, &request->peer);
}

void bf_curl_close(struct bf_curl *curl)
{
    curl_easy_cleanup(curl->easy);
    free(curl->where);
    bf_drop_fd(&curl->socket_folder);
}

int bf_curl_fail(const struct bf_curl *curl, CURLcode code, struct bf_err *err)
{
    /* libcurl quotes a proxy's URL that it cannot use, with the password. */
    bool is_fit = curl->message[0] != '\0' && strchr(curl->message, '@') == NULL;
    const char *reason = is_fit ? curl->message : curl_easy_strerror(code);
    long cause = 0;
    (void)curl_easy_getinfo(curl->easy, CURLINFO_OS_ERRNO, &cause);
    switch (code) {
    case CURLE_COULDNT_CONNECT:
        if (curl->forbidden)
            return bf_fail(err, BF_EINPUT,
                           "%s, or its proxy, is at an address that this host forbids",
                           curl->where);
        return bf_fail(err, BF_EUNREACHABLE, "cannot connect to %s: %s", curl->where,
                       cause != 0 ? strerror((int)cause) : reason);
    case CURLE_SSL_PINNEDPUBKEYNOTMATCH:
        return bf_fail(err, BF_EINPUT,
                       "the certificate of %s does not match the one that the token pins",
                       curl->where);
    case CURLE_URL_MALFORMAT:
    case CURLE_UNSUPPORTED_PROTOCOL:
    case CURLE_PEER_FAILED_VERIFICATION:
    case CURLE_SSL_CERTPROBLEM:
    case CURLE_SSL_CACERT_BADFILE:
        return bf_fail(err, BF_EINPUT, "%s: %s", curl->where, reason);
    case CURLE_TOO_MANY_REDIRECTS:
    case CURLE_BAD_CONTENT_ENCODING:
        return bf_fail(err, BF_EFAILED, "%s: %s", curl->where, reason);
    default:
        return bf_fail(err, BF_EUNREACHABLE, "%s: %s", curl->where, reason);
    }
}

bool bf_http_reply_add_line(struct bf_http_reply *reply, const char *line, size_t length)
{
    BF_FREE char *copy = bf_strndup(line, length);
    const char *text = bf_trim(copy);
    const char *space = strchr(text, ' ');
    if (bf_starts_with(text, "HTTP/") && space != NULL) {
        bf_strings_free(&reply->headers);
        reply->status = (int)strtol(space, NULL, 10);
    } else if (text[0] != '\0') {
        bf_strings_add(&reply->headers, text);
    }
    return text[0] == '\0' && (reply->status >= 200 || reply->status == 101);
}

const char *bf_http_find_header(const struct bf_strings *headers, const char *name)
{
    size_t length = strlen(name);
    for (size_t i = 0; i < headers->count; i++) {
        const char *line = headers->items[i];
        if (strncasecmp(line, name, length) == 0 && line[length] == ':')
            return line + length + 1 + strspn(line + length + 1, " \t");
    }
    return NULL;
}

const char *bf_http_header(const struct bf_http_reply *reply, const char *name)
{
    return bf_http_find_header(&reply->headers, name);
}

static int code_of_status(int status)
{
    static const struct {
        int status;
        int code;
    } codes[] = {{400, BF_EINPUT},       {401, BF_EDENIED},      {403, BF_EDENIED},
                 {404, BF_EMISSING},     {409, BF_ECONFLICT},    {410, BF_EGONE},
                 {413, BF_ELIMIT},       {502, BF_EUNREACHABLE}, {503, BF_EUNREACHABLE},
                 {504, BF_EUNREACHABLE}, {408, BF_EUNREACHABLE}};
    for (size_t i = 0; i < BF_COUNT(codes); i++)
        if (codes[i].status == status)
            return codes[i].code;
    return BF_EFAILED;
}

int bf_http_check(const struct bf_http_reply *reply, struct bf_err *err)
{
    if (reply->status / 100 == 2)
        return 0;
    const char *body = bf_buffer_text(&reply->body);
    BF_JSON *json = bf_json_parse(body, reply->body.length, err);
    const char *message = bf_json_text(bf_json_get(json, "error"), "message");
    if (message == NULL)
        message = bf_json_text(json, "message");
    if (message != NULL)
        return bf_fail(err, code_of_status(reply->status), "%s", message);
    BF_FREE char *start = bf_text_utf8(body, strnlen(body, MAX_SHOWN_BYTES));
    const char *shown = bf_trim(start);
    return bf_fail(err, code_of_status(reply->status), "HTTP %d%s%s", reply->status,
                   shown[0] != '\0' ? ": " : "", shown);
}

void bf_http_reply_free(struct bf_http_reply *reply)
{
    bf_strings_free(&reply->headers);
    bf_buffer_free(&reply->body);
}

char *bf_url_escape(const char *text)
{
    char *escaped = curl_easy_escape(NULL, text, 0);
    char *copy = bf_strdup(escaped != NULL ? escaped : "");
    curl_free(escaped);
    return copy;
}
