/* What the .gitignore files of a tree say of its paths, wherever that tree is. */
#pragma once

#include "base/buffer.h"
#include "base/memory.h"

#include <stdbool.h>

enum { BF_MAX_GITIGNORE_BYTES = 1 << 20, BF_MAX_IGNORE_PATTERNS = 10000 };

/* Appends the file at that relative path, or nothing. One that cannot be read ignores nothing,
 * which errs on the side of keeping the agent's work. */
typedef void bf_ignores_read(void *context, const char *path, struct bf_buffer *text);

struct bf_ignores;

#define BF_IGNORES BF_AUTO(bf_ignores_drop) struct bf_ignores
/* `file_name` is ".gitignore", or that of other files with the same rules. It is not copied. */
struct bf_ignores *bf_ignores_new(const char *file_name, bf_ignores_read *read, void *context);
void bf_ignores_drop(struct bf_ignores **slot);

/* If all in a folder is asked for in a row, each file is read once. path is an entry's name. */
bool bf_ignores_cover(struct bf_ignores *ignores, const char *path, bool is_folder);
