/* Blocking file calls. Each returns 0, or -1 with the path in the error. */
#pragma once

#include "base/buffer.h"
#include "base/strings.h"

#include <stdio.h>
#include <sys/types.h>

#define BF_FILE BF_AUTO(bf_drop_file) FILE
void bf_drop_file(FILE **file);

/* Appends the file to out. Fails with BF_ELIMIT past max_bytes. */
int bf_file_read(const char *path, size_t max_bytes, struct bf_buffer *out, struct bf_err *err);
/* Fills an empty buffer from a file that people write, checked and made plain as base/user_text.h
 * says. */
int bf_file_read_text(const char *path, size_t max_bytes, struct bf_buffer *out,
                      struct bf_err *err);
/* Puts the next line of text, without its LF, in place of the last. Returns 1, 0 at the end, or -1.
 */
int bf_file_read_line(FILE *file, const char *path, size_t max_bytes, struct bf_buffer *line,
                      struct bf_err *err);
/* Replaces path in one step, and is on disk when it returns. */
int bf_file_replace(const char *path, const void *bytes, size_t length, mode_t mode,
                    struct bf_err *err);
/* Creates or truncates path, with no promise about a crash. */
int bf_file_write(const char *path, const void *bytes, size_t length, mode_t mode,
                  struct bf_err *err);
/* Returns 0, or -1 with errno. */
int bf_write_all(int fd, const void *bytes, size_t length);
/* Makes a new name in the folder that holds path durable. */
int bf_sync_parent(const char *path, struct bf_err *err);
/* Changes when the machine restarts, after which files that were never synced may hold anything.
 * The caller frees it. */
char *bf_boot_id(void);

int bf_make_folders(const char *path, mode_t mode, struct bf_err *err);
/* Adds the folder's names, sorted, without "." and "..". */
int bf_list_folder(const char *path, struct bf_strings *names, struct bf_err *err);
/* Never follows a symlink. A missing path is no error. */
int bf_remove_tree(const char *path, struct bf_err *err);

bool bf_is_folder(const char *path);
bool bf_is_file(const char *path);
char *bf_path_join(const char *folder, const char *name);
char *bf_path_parent(const char *path);
/* By their spelling alone. A folder is within itself, but not inside. */
bool bf_path_is_within(const char *path, const char *folder);
bool bf_path_is_inside(const char *path, const char *folder);
/* Points into path, after its last slash. */
const char *bf_path_name(const char *path);

/* A path in the folder that the variable names, or else in boxfleet/KIND of the user's cache
 * folder. The caller frees it. */
char *bf_cache_path(const char *variable, const char *kind, const char *name);

/* A path as a file means it: from the file's own folder, unless it starts with / or ~/.
 * The caller frees it. */
char *bf_path_beside(const char *file, const char *path);
