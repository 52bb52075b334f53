/* The names and versions of packages, as each index spells them. No I/O. */
#pragma once

#include "base/error.h"

#include <stdbool.h>

enum bf_ecosystem { BF_PYPI, BF_NPM, BF_ECOSYSTEM_COUNT };

extern const char *const bf_ecosystem_names[];

/* Fails with BF_EINPUT. */
int bf_ecosystem_parse(const char *text, enum bf_ecosystem *out, struct bf_err *err);

/* The index's own spelling, which is safe in a URL and which the caller frees; or NULL if no
 * package can have that name. */
char *bf_package_name(enum bf_ecosystem ecosystem, const char *text);
/* Whether a pin, such as 1.0, selects a release, such as 1.0.0. */
bool bf_version_matches(enum bf_ecosystem ecosystem, const char *pin, const char *release);

/* These take the index's spelling. */
bool bf_package_is_popular(enum bf_ecosystem ecosystem, const char *name);
/* The popular names that are one typo away, joined by " or ", or NULL. The caller frees it. */
char *bf_package_lookalikes(enum bf_ecosystem ecosystem, const char *name);
