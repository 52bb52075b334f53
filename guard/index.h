/* Which package index the user's own pip or npm would use. No host is built in. */
#pragma once

#include "base/error.h"

/* ecosystem is "pypi" or "npm". Blocks while it asks that program. Returns the index's URL, which
 * may hold credentials and which the caller frees, or NULL with the cure in the error. */
char *bf_index_url(const char *ecosystem, struct bf_err *err);
