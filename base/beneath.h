/* Reaching into a folder whose contents are not trusted, never through a symlink. Paths must pass
 * bf_is_entry_name. Each call blocks, and returns a descriptor, or -1 with errno: ENOTDIR where a
 * part of the path is a symlink or a file. */
#pragma once

/* Makes a missing folder. Returns 0, or -1 with errno. */
typedef int bf_folder_maker(void *context, int parent, const char *name);

/* Opens the folder that holds path, for the *at calls on its last part. make may be NULL. */
int bf_open_parent_beneath(int root, const char *path, bf_folder_maker *make, void *context);
/* Opens a regular file for reading; anything else is EINVAL. */
int bf_open_file_beneath(int root, const char *path);
