/* As much of a Dockerfile as tells whether building it can be saved. */
#pragma once

#include "base/strings.h"

struct bf_dockerfile {
    char *base; /* the image in its first FROM, or NULL if it has none */
    /* All it does is copy test.sh and other files to the same names under /tests, and make some of
     * them runnable. Whatever is not plainly so counts as a real build. */
    bool only_adds_tests;
    struct bf_strings copied;   /* paths in the context; "." for all of it */
    struct bf_strings runnable; /* globs, relative to /tests */
};

#define BF_DOCKERFILE BF_AUTO(bf_dockerfile_free) struct bf_dockerfile
void bf_dockerfile_free(struct bf_dockerfile *dockerfile);

/* Looks in the folder `context` for what is copied. */
void bf_dockerfile_read(const char *text, const char *context, struct bf_dockerfile *out);
/* The text with `to` in each FROM that names `from`. The caller frees it. */
char *bf_dockerfile_rebase(const char *text, const char *from, const char *to);

/* Whether it is made of the characters of an image's name, and so is safe in a Dockerfile. */
bool bf_is_image_name(const char *text);
/* Takes NULL, and knows that no tag means :latest. */
bool bf_same_image(const char *a, const char *b);
