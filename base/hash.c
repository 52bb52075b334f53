#include "base/hash.h"

#include "base/memory.h"

#include <assert.h>
#include <gnutls/crypto.h>
#include <gnutls/gnutls.h>
#include <string.h>

enum { DIGEST_BYTES = 32, DIGEST_DIGITS = 64 };

static const char hex_digits[] = "0123456789abcdef";

static struct bf_digest in_hex(const unsigned char bytes[DIGEST_BYTES])
{
    struct bf_digest digest = {""};
    for (size_t i = 0; i < DIGEST_BYTES; i++) {
        digest.hex[2 * i] = hex_digits[bytes[i] >> 4];
        digest.hex[2 * i + 1] = hex_digits[bytes[i] & 15];
    }
    return digest;
}

struct bf_hasher *bf_hasher_new(void)
{
    gnutls_hash_hd_t handle = NULL;
    int status = gnutls_hash_init(&handle, GNUTLS_DIG_SHA256);
    assert(status == 0);
    return (struct bf_hasher *)handle;
}

void bf_hasher_add(struct bf_hasher *hasher, const void *bytes, size_t length)
{
    int status = gnutls_hash((gnutls_hash_hd_t)hasher, bytes, length);
    assert(status == 0);
}

struct bf_digest bf_hasher_finish(struct bf_hasher *hasher)
{
    unsigned char bytes[DIGEST_BYTES];
    gnutls_hash_deinit((gnutls_hash_hd_t)hasher, bytes);
    return in_hex(bytes);
}

struct bf_digest bf_sha256(const void *bytes, size_t length)
{
    struct bf_hasher *hasher = bf_hasher_new();
    bf_hasher_add(hasher, bytes, length);
    return bf_hasher_finish(hasher);
}

bool bf_is_digest(const char *text)
{
    return text != NULL && strspn(text, hex_digits) == DIGEST_DIGITS && text[DIGEST_DIGITS] == '\0';
}

struct bf_digest bf_random_hex(size_t digits)
{
    unsigned char bytes[DIGEST_BYTES];
    int status = gnutls_rnd(GNUTLS_RND_KEY, bytes, sizeof bytes);
    assert(status == 0 && digits <= DIGEST_DIGITS);
    struct bf_digest digest = in_hex(bytes);
    digest.hex[digits] = '\0';
    return digest;
}

uint64_t bf_seeded_next(uint64_t *state)
{
    uint64_t mixed = *state += 0x9E3779B97F4A7C15U;
    mixed = (mixed ^ mixed >> 30) * 0xBF58476D1CE4E5B9U;
    mixed = (mixed ^ mixed >> 27) * 0x94D049BB133111EBU;
    return mixed ^ mixed >> 31;
}

uint64_t bf_seeded_below(uint64_t *state, uint64_t bound)
{
    return (uint64_t)((unsigned __int128)bf_seeded_next(state) * bound >> 64);
}

char *bf_hash_texts(const char *const *texts, size_t count)
{
    struct bf_hasher *hasher = bf_hasher_new();
    for (size_t i = 0; i < count; i++) {
        const char *text = texts[i] != NULL ? texts[i] : "";
        bf_hasher_add(hasher, text, strlen(text) + 1);
    }
    return bf_strdup(bf_hasher_finish(hasher).hex);
}
