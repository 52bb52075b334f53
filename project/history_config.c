/* The settings of a repository that are safe in a box. Most others can hold tokens or run programs.
 */
#include "project/repository.h"

#include "base/files.h"
#include "base/text.h"
#include "project/git.h"

#include <fnmatch.h>
#include <string.h>

// clang-format off
static const char *const harmless_settings[] = {
    "core.repositoryformatversion", "core.filemode", "core.ignorecase", "core.symlinks",
    "core.autocrlf", "core.eol", "core.sparsecheckout", "core.sparsecheckoutcone",
    "extensions.objectformat", "extensions.partialclone", "user.name", "user.email",
    "remote.*.url", "remote.*.fetch", "remote.*.promisor", "branch.*.remote", "branch.*.merge",
    "submodule.*.url", "submodule.*.active"};
// clang-format on

static bool is_harmless(const char *key)
{
    for (size_t i = 0; i < BF_COUNT(harmless_settings); i++)
        if (fnmatch(harmless_settings[i], key, 0) == 0)
            return strstr(key, "://") == NULL;
    return false;
}

/* Cuts the user, the password and the query out of a URL. Fails if an @ follows a ? or #, since
 * what comes before that @ may be a password, and what comes after it may be a query's token. */
static bool strip_credentials(char *value)
{
    char *scheme_end = strstr(value, "://");
    if (scheme_end == NULL)
        return true;
    char *host = scheme_end + strlen("://");
    char *at = strrchr(host, '@');
    char *query = host + strcspn(host, "?#");
    if (at != NULL && at > query)
        return false;
    *query = '\0';
    if (at != NULL)
        memmove(host, at + 1, strlen(at + 1) + 1);
    return true;
}

static void add_quoted(struct bf_buffer *config, const char *text, size_t length)
{
    bf_buffer_add_text(config, "\"");
    for (size_t i = 0; i < length; i++)
        bf_buffer_printf(config, "%s%c", text[i] == '"' || text[i] == '\\' ? "\\" : "", text[i]);
    bf_buffer_add_text(config, "\"");
}

/* setting is "section[.subsection].key", then a newline and the value unless it is a bare flag. */
static void add_setting(struct bf_buffer *config, char *setting)
{
    char *value = setting;
    const char *key = strsep(&value, "\n");
    if (!is_harmless(key) ||
        (value != NULL && (strchr(value, '\n') != NULL || !strip_credentials(value))))
        return;
    const char *first_dot = strchr(key, '.');
    const char *last_dot = strrchr(key, '.');
    bf_buffer_printf(config, "[%.*s", (int)(first_dot - key), key);
    if (last_dot != first_dot) {
        bf_buffer_add_text(config, " ");
        add_quoted(config, first_dot + 1, (size_t)(last_dot - first_dot - 1));
    }
    bf_buffer_printf(config, "]\n\t%s", last_dot + 1);
    if (value != NULL) {
        bf_buffer_add_text(config, " = ");
        add_quoted(config, value, strlen(value));
    }
    bf_buffer_add_text(config, "\n");
}

void bf_repository_take_config(struct bf_repository *repository, struct bf_buffer *listing)
{
    /* Most people's name is in ~/.gitconfig, which no box has, and git commits nothing without one.
     * The repository's own comes later, and so wins. */
    bf_buffer_add_text(&repository->config,
                       "[user]\n\tname = boxfleet\n\temail = boxfleet@box.invalid\n");
    for (size_t at = 0, length; at < listing->length; at += length + 1) {
        char *setting = listing->data + at;
        length = strlen(setting);
        repository->is_sha256 |= bf_same(setting, "extensions.objectformat\nsha256");
        repository->is_partial |= bf_starts_with(setting, "extensions.partialclone\n") ||
                                  bf_ends_with(setting, ".promisor\ntrue");
        add_setting(&repository->config, setting);
    }
}

int bf_repository_read_config(struct bf_repository *repository, struct bf_err *err)
{
    BF_FREE char *path = bf_path_join(repository->shared, "config");
    const char *const arguments[] = {"config", "--file", path, "--no-includes",
                                     "--list", "-z",     NULL};
    BF_PROCESS git = {0};
    if (bf_is_file(path) && bf_git("/dev/null", arguments, &git, err) < 0)
        return -1;
    bf_repository_take_config(repository, &git.out);
    return 0;
}
