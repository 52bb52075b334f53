/* A file that a user named for a report or an export. "-" is stdout. */
#pragma once

#include "base/error.h"

#include <stdio.h>

/* NULL with BF_EINPUT if it cannot be made. */
FILE *bf_open_output(const char *path, struct bf_err *err);
/* Fails if any write did. */
int bf_close_output(FILE *file, const char *path, struct bf_err *err);
