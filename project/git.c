#include "project/git.h"

#include "base/files.h"
#include "base/text.h"

#include <errno.h>
#include <string.h>
#include <strings.h>

enum { TIMEOUT_SECONDS = 600 };

static const char *const environment[] = {
    "GIT_CONFIG_NOSYSTEM=1",
    "GIT_CONFIG_GLOBAL=/dev/null",
    "GIT_ATTR_NOSYSTEM=1",
    "GIT_ALLOW_PROTOCOL=none", /* a partial clone would fetch what it lacks */
    "GIT_OPTIONAL_LOCKS=0",
    "LC_ALL=C",
    NULL,
};

int bf_git(const char *git_dir, const char *const *arguments, struct bf_process *process,
           struct bf_err *err)
{
    BF_STRINGS argv = {0};
    /* fsmonitor is the one setting with which merely reading an index starts a program. */
    bf_strings_split(&argv, "git -c core.fsmonitor= -c core.hooksPath=/dev/null", " ");
    bf_strings_addf(&argv, "--git-dir=%s", git_dir);
    for (; *arguments != NULL; arguments++)
        bf_strings_add(&argv, *arguments);
    process->argv = (const char *const *)argv.items;
    process->env = environment;
    process->timeout_seconds = TIMEOUT_SECONDS;
    int status = bf_process_check(process, err);
    process->argv = NULL;
    if (status < 0 && err->code == ENOENT)
        return bf_fail(err, BF_EFAILED, "git is needed for patches, but is not installed");
    return status;
}

static int write_text(const char *git_dir, const char *name, const char *text, struct bf_err *err)
{
    BF_FREE char *path = bf_path_join(git_dir, name);
    return bf_file_write(path, text, strlen(text), 0600, err);
}

int bf_git_init(const char *git_dir, struct bf_err *err)
{
    static const char *const folders[] = {"objects", "refs", "info"};
    for (size_t i = 0; i < BF_COUNT(folders); i++) {
        BF_FREE char *path = bf_path_join(git_dir, folders[i]);
        if (bf_make_folders(path, 0700, err) < 0)
            return -1;
    }
    if (write_text(git_dir, "HEAD", "ref: refs/heads/none\n", err) < 0)
        return -1;
    return write_text(git_dir, "info/attributes",
                      "* -text -ident !eol !filter !diff !working-tree-encoding\n", err);
}

void bf_git_quote(struct bf_buffer *out, const char *path)
{
    bf_buffer_add_text(out, "\"");
    for (const unsigned char *at = (const unsigned char *)path; *at != '\0'; at++) {
        if (*at < ' ' || *at > '~' || *at == '"' || *at == '\\')
            bf_buffer_printf(out, "\\%03o", *at);
        else
            bf_buffer_add(out, at, 1);
    }
    bf_buffer_add_text(out, "\"");
}

/* Windows drives, which WSL2 mounts, drop closing dots and spaces, and have short names. */
static bool starts_with_git_folder(const char *path)
{
    size_t length = strncasecmp(path, ".git", 4) == 0    ? 4
                    : strncasecmp(path, "git~1", 5) == 0 ? 5
                                                         : 0;
    return length > 0 && strchr("/\\:", path[length + strspn(path + length, ". ")]) != NULL;
}

bool bf_is_in_git_folder(const char *path)
{
    for (;; path++) {
        if (starts_with_git_folder(path))
            return true;
        path = strpbrk(path, "/\\");
        if (path == NULL)
            return false;
    }
}
