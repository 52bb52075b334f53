#include "scheduler/api/tokens.h"

#include "base/files.h"
#include "base/log.h"
#include "base/text.h"
#include "proto/token.h"

#include <gnutls/gnutls.h>
#include <string.h>

enum { SECRET_DIGITS = 48, SHORTEST_SECRET = 20 };

static char *path_of(const struct bf_token_pair *tokens, enum bf_token_role role)
{
    return bf_path_join(tokens->home, role == BF_TOKEN_CLIENT ? "client.token" : "worker.token");
}

struct bf_digest bf_token_hash(const char *token)
{
    return bf_sha256(token, strcspn(token, "."));
}

static char *with_pin(const struct bf_token_pair *tokens, const char *token)
{
    return bf_format("%.*s%s%s", (int)strcspn(token, "."), token,
                     tokens->pin.hex[0] != '\0' ? "." : "", tokens->pin.hex);
}

static int store(const struct bf_token_pair *tokens, enum bf_token_role role, const char *token,
                 struct bf_err *err)
{
    BF_FREE char *path = path_of(tokens, role);
    BF_FREE char *line = bf_format("%s\n", token);
    return bf_file_replace(path, line, strlen(line), 0600, err);
}

char *bf_tokens_make(const struct bf_token_pair *tokens, enum bf_token_role role)
{
    BF_FREE char *secret = bf_format("%s_%s", role == BF_TOKEN_CLIENT ? "bfc" : "bfw",
                                     bf_random_hex(SECRET_DIGITS).hex);
    return with_pin(tokens, secret);
}

char *bf_tokens_renew(const struct bf_token_pair *tokens, enum bf_token_role role,
                      struct bf_err *err)
{
    BF_FREE char *token = bf_tokens_make(tokens, role);
    return store(tokens, role, token, err) == 0 ? BF_TAKE(token) : NULL;
}

static int load_one(struct bf_token_pair *tokens, enum bf_token_role role, struct bf_err *err)
{
    BF_FREE char *path = path_of(tokens, role);
    BF_FREE char *stored =
        bf_is_file(path) ? bf_token_load(path, err) : bf_tokens_renew(tokens, role, err);
    if (stored == NULL)
        return -1;
    if (strcspn(stored, ".") < SHORTEST_SECRET)
        return bf_fail(err, BF_EINPUT,
                       "the token in %s is shorter than %d characters; delete the file, and a new "
                       "one is made",
                       path, SHORTEST_SECRET);
    bf_tokens_accept(tokens, role, stored);
    BF_FREE char *token = with_pin(tokens, stored);
    if (bf_same(token, stored))
        return 0;
    bf_log(BF_WARNING,
           "the certificate has changed, and %s with it: copy the new file to its users", path);
    return store(tokens, role, token, err);
}

int bf_tokens_load(struct bf_token_pair *tokens, struct bf_err *err)
{
    if (load_one(tokens, BF_TOKEN_CLIENT, err) < 0)
        return -1;
    return load_one(tokens, BF_TOKEN_WORKER, err);
}

void bf_tokens_accept(struct bf_token_pair *tokens, enum bf_token_role role, const char *token)
{
    tokens->hashes[role] = bf_token_hash(token);
}

bool bf_tokens_grant(const struct bf_token_pair *tokens, enum bf_token_role role, const char *token)
{
    struct bf_digest given = bf_token_hash(token);
    return gnutls_memcmp(given.hex, tokens->hashes[role].hex, sizeof given.hex) == 0;
}
