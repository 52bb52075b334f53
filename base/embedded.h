/* Files that the build puts into the program; see bf_embed in cmake/Embed.cmake. */
#pragma once

#include <stddef.h>

/* A set ends with a zeroed entry. */
struct bf_embedded {
    const char *name; /* relative to the set's folder */
    const char *data; /* with a NUL after its end */
    size_t size;
};

/* NULL if the set has no such file. */
const struct bf_embedded *bf_embedded_find(const struct bf_embedded *set, const char *name);
