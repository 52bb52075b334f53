/* The server's side of TLS. The calls that name files block. */
#pragma once

#include "base/error.h"
#include "base/hash.h"
#include "base/splice.h"

struct bf_tls;

/* Both are PEM, and may be one file. Fails with BF_EINPUT. */
struct bf_tls *bf_tls_load(const char *cert_file, const char *key_file, struct bf_err *err);
/* Writes a new key and a certificate that it signs itself into one file, which only we can read. */
int bf_tls_make_certificate(const char *path, struct bf_err *err);
/* The SHA-256 of the public key, by which a client knows a certificate that nobody vouches for. */
struct bf_digest bf_tls_pin(const struct bf_tls *tls);
/* Takes NULL. */
void bf_tls_free(struct bf_tls *tls);

/* Speaks TLS on an accepted socket. The handshake happens in its first reads. */
struct bf_splice_end bf_tls_accept(struct bf_tls *tls, int fd);
