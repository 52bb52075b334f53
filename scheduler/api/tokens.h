/* The two tokens, as the files client.token and worker.token hold them. Every call blocks. */
#pragma once

#include "base/hash.h"
#include "base/http_server.h"

struct bf_token_pair {
    const char *home;
    struct bf_digest pin;       /* "" where the certificate is not our own */
    struct bf_digest hashes[2]; /* of the secrets, by BF_RIGHT_CLIENT and BF_RIGHT_WORKER */
};

/* Reads both. A missing one is made, and one with another pin is rewritten with the same secret. */
int bf_tokens_load(struct bf_token_pair *tokens, struct bf_err *err);
/* Writes a new token over that of the right, and returns it for the caller to free. It counts once
 * bf_tokens_accept has been given it. */
char *bf_tokens_renew(const struct bf_token_pair *tokens, enum bf_right right, struct bf_err *err);

/* These do not block. */
void bf_tokens_accept(struct bf_token_pair *tokens, enum bf_right right, const char *token);
bool bf_tokens_grant(const struct bf_token_pair *tokens, enum bf_right right, const char *token);
