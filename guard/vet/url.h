/* The URLs of an index. Each call returns a string that the caller frees. No I/O. */
#pragma once

#include "guard/vet/names.h"

/* Where the index lists the package, whose name is in the index's spelling. */
char *bf_listing_url(enum bf_ecosystem ecosystem, const char *index, const char *name);
/* Resolves a link, without its fragment. It gets the base's credentials if it stays on the base's
 * server. NULL unless the result is http or https. */
char *bf_url_resolve(const char *base, const char *link);
/* Without credentials and query, for a person. */
char *bf_url_shown(const char *url);
