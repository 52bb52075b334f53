/* What an index says of one package. No I/O; any thread. */
#pragma once

#include "base/json.h"
#include "guard/vet/names.h"

/* The largest documents of the public indexes are near a third of this. */
#define BF_MAX_LISTING_BYTES ((size_t)160 << 20)

/* For an Accept header. */
#define BF_PYPI_TYPES "application/vnd.pypi.simple.v1+json, text/html;q=0.1"

struct bf_listed_file {
    char *name;
    char *link; /* as the index gave it, so perhaps relative */
    char *version;
    char *hash;      /* "sha256=HEX" and the like, or NULL */
    char *withdrawn; /* why it is yanked or deprecated, perhaps ""; otherwise NULL */
    char *requires_python;
    int64_t uploaded_at; /* milliseconds since 1970; 0 if not known */
    bool has_metadata;   /* at its URL with ".metadata" added */
};

enum bf_source { BF_SOURCE_UNKNOWN, BF_SOURCE_NAMED, BF_SOURCE_NONE };

/* Zeroed is a package that does not exist. */
struct bf_listing {
    struct bf_listed_file *files;
    size_t count;
    char *latest;       /* version */
    char *status;       /* of the whole project, such as "archived"; NULL if it is active */
    int64_t created_at; /* 0 if not known */
    enum bf_source source;
};

#define BF_LISTING BF_AUTO(bf_listing_free) struct bf_listing
void bf_listing_free(struct bf_listing *listing);

/* These fill a zeroed listing, and fail with BF_EUNREACHABLE: the index gave no usable answer. */

/* A project's page, as PEP 691 JSON or PEP 503 HTML. */
int bf_pypi_listing_parse(const char *name, const char *text, size_t length,
                          struct bf_listing *listing, struct bf_err *err);
/* What a release's metadata file (PEP 658) says of its source repository. */
enum bf_source bf_pypi_metadata_source(const char *text);

/* A package's document. It changes the text. Returns the document, which the caller frees, or NULL.
 */
cJSON *bf_npm_listing_parse(char *text, size_t length, struct bf_listing *listing,
                            struct bf_err *err);
