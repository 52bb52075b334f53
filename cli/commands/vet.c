#include "base/files.h"
#include "base/log.h"
#include "base/text.h"
#include "cli/command.h"
#include "cli/review/verdicts.h"
#include "guard/vet/folders.h"
#include "guard/vet/url.h"
#include "project/added_packages.h"

#include <string.h>
#include <sys/stat.h>

static const struct bf_option options[] = {
    {.name = "ecosystem",
     .value = "pypi|npm",
     .help = "the ecosystem of the package names (default: pypi)"},
    {.name = "index",
     .value = "URL",
     .help = "use this index instead of the one that pip or npm is configured with"},
    {.name = "project",
     .value = "DIR",
     .help = "the folder that a patch is for (default: this one)"},
    {.name = "strict", .help = "exit with 1 for a warning too, or a file that was not read"},
    {0},
};

static void add_patch(const char *path, const char *project, struct bf_dependencies *found,
                      struct bf_problems *problems)
{
    BF_PATCH patch;
    BF_STAGING staging = {0};
    struct bf_err err;
    if (bf_patch_load(path, &patch, &err) < 0) {
        bf_problems_fault(problems, NULL, 0, "%s", err.msg);
        return;
    }
    bool fits = bf_staging_make(&patch, project, NULL, &staging, &err) == 0;
    bf_patch_added_packages(&patch, project, fits ? &staging : NULL, found, problems);
}

/* What exists is never a package's name. Neither is what looks like a path that is missing. */
static bool is_file_word(const char *word)
{
    struct stat status;
    if (lstat(word, &status) == 0)
        return true;
    if (strstr(word, "://") != NULL || word[0] == '@')
        return false;
    return strchr(word, '/') != NULL || word[0] == '.' || bf_is_manifest(word) ||
           bf_is_foreign_manifest(word) || bf_ends_with(word, ".txt");
}

static bool looks_like_npm(const char *word)
{
    const char *at = strchr(word, '@');
    return at != NULL && strstr(word, "://") == NULL && (at == word || at[-1] != ' ');
}

/* Returns the number of warnings, each about something that was not read or asked, or -1. */
static int gather(const struct bf_arguments *arguments, const char *project,
                  struct bf_dependencies *found, struct bf_err *err)
{
    const char *chosen = bf_arguments_value(arguments, "ecosystem");
    enum bf_ecosystem ecosystem = BF_PYPI;
    if (chosen != NULL && bf_ecosystem_parse(chosen, &ecosystem, err) < 0)
        return -1;
    BF_PROBLEMS problems = {0};
    struct bf_manifest_reader reader = {.found = found, .problems = &problems};
    for (size_t i = 0; i < arguments->words.count; i++) {
        const char *word = arguments->words.items[i];
        bool is_npm = chosen != NULL ? ecosystem == BF_NPM : looks_like_npm(word);
        if (bf_same(word, "-") || bf_ends_with(word, ".patch") ||
            (bf_ends_with(word, ".diff") && bf_is_file(word)))
            add_patch(bf_same(word, "-") ? "/dev/stdin" : word, project, found, &problems);
        else if (is_file_word(word))
            bf_manifests_read_path(&reader, word);
        else if (bf_dependencies_add_word(found, is_npm ? BF_NPM : BF_PYPI, word, err) < 0)
            bf_problems_fault(&problems, NULL, 0, "%s", err->msg);
    }
    return bf_problems_show(&problems, err) < 0 ? -1 : (int)problems.warnings;
}

static int check_index(const char *index, const struct bf_dependencies *found, struct bf_err *err)
{
    BF_FREE char *url = bf_url_resolve(index, "");
    if (url == NULL)
        return bf_fail(err, BF_EINPUT, "--index takes a URL that starts with http:// or https://");
    for (size_t i = 1; i < found->count; i++)
        if (found->items[i].ecosystem != found->items[0].ecosystem)
            return bf_fail(err, BF_EINPUT,
                           "one --index cannot serve both pypi and npm; vet them one at a time");
    return 0;
}

static int run(const struct bf_arguments *arguments, struct bf_err *err)
{
    struct bf_vet_options chosen = {.index = bf_arguments_value(arguments, "index"),
                                    .folder = bf_arguments_value(arguments, "project")};
    BF_DEPENDENCIES found = {0};
    BF_VETTING vetting = {0};
    int unread = gather(arguments, chosen.folder != NULL ? chosen.folder : ".", &found, err);
    if (unread < 0 || (chosen.index != NULL && check_index(chosen.index, &found, err) < 0) ||
        bf_vet(&found, &chosen, &vetting, err) < 0)
        return -1;

    if (bf_cli_wants_json(arguments)) {
        BF_JSON *document = cJSON_CreateObject();
        bf_json_set(document, "packages", bf_cli_verdicts_json(&vetting));
        bf_cli_print_json(document);
    } else if (found.count > 0) {
        bf_cli_print_verdicts(&vetting, stdout);
    } else {
        bf_log(BF_INFO, "there is no package to vet");
    }
    enum bf_vet_level limit = bf_arguments_has(arguments, "strict") ? BF_VET_WARN : BF_VET_REFUSE;
    bool falls_short =
        bf_cli_worst_verdict(&vetting) >= limit || (unread > 0 && limit == BF_VET_WARN);
    return falls_short ? BF_EXIT_LOOK : BF_EXIT_DONE;
}

const struct bf_command bf_command_vet = {
    .name = "vet",
    .topic = BF_TOPIC_GUARDS,
    .usage = "NAME[==VERSION]|FILE|DIR|PATCH... [options]",
    .summary = "check that packages exist and look trustworthy, before they are installed",
    .details =
        "A FILE is a requirements file, pyproject.toml, Pipfile or package.json, or a lock file\n"
        "of uv, Poetry, PDM, Pipenv or npm. For a DIR, all such files under it are vetted. For a\n"
        ".patch file, the packages that it adds are vetted. A package or pinned version that does\n"
        "not exist is refused, with exit code 1. A package gets a warning if it is new, has a "
        "single\n"
        "release, is withdrawn, names no source repository or is one typo from a popular name.",
    .examples = "boxfleet vet requests==2.32.3 flask-sqlalchemy\n"
                "boxfleet vet --ecosystem npm left-pad\n"
                "boxfleet vet requirements.txt package.json\n"
                "boxfleet vet fix.patch --project ~/app",
    .options = {options},
    .min_words = 1,
    .max_words = BF_ANY_WORDS,
    .run = run,
};
