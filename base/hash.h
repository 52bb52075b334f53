/* SHA-256 in hex, random names, and a seeded generator for what must be repeatable. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct bf_digest {
    char hex[65];
};

struct bf_hasher;
struct bf_hasher *bf_hasher_new(void);
void bf_hasher_add(struct bf_hasher *hasher, const void *bytes, size_t length);
/* Frees the hasher. */
struct bf_digest bf_hasher_finish(struct bf_hasher *hasher);
struct bf_digest bf_sha256(const void *bytes, size_t length);
/* One SHA-256 of several texts, any of which may be NULL. The caller frees it. */
char *bf_hash_texts(const char *const *texts, size_t count);
/* Whether text is 64 lower-case hex digits, and so safe in a path. */
bool bf_is_digest(const char *text);

/* Up to 64 unguessable hex digits. */
struct bf_digest bf_random_hex(size_t digits);

/* SplitMix64. Stored runs depend on its sequence, so it must never change. */
uint64_t bf_seeded_next(uint64_t *state);
/* From 0 to bound - 1. */
uint64_t bf_seeded_below(uint64_t *state, uint64_t bound);
