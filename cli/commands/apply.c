#include "cli/review/apply.h"

#include "base/files.h"
#include "base/text.h"
#include "cli/command.h"

#include <unistd.h>

static const struct bf_option options[] = {
    {.name = "yes", .help = "do not ask for confirmation", .alias = "sim", .letter = 'y'},
    {.name = "exclude", .value = "GLOB", .help = "leave these files as they are; may repeat"},
    {.name = "branch",
     .value = "NAME",
     .help = "make a branch with the box's commits, and change no file"},
    {0},
};

/* A word that names nothing is taken for what it looks like, so that the error speaks of that. */
static bool is_patch(const char *word)
{
    if (access(word, F_OK) == 0)
        return !bf_is_folder(word);
    return bf_same(word, "-") || bf_ends_with(word, ".patch") || bf_ends_with(word, ".diff");
}

static int run(const struct bf_arguments *arguments, struct bf_err *err)
{
    const struct bf_strings *words = &arguments->words;
    const char *last = words->items[words->count - 1];
    bool names_folder = words->count > 1 && !is_patch(last);
    BF_STRINGS patches = {0};
    for (size_t i = 0; i < words->count - names_folder; i++)
        bf_strings_add(&patches, bf_same(words->items[i], "-") ? "/dev/stdin" : words->items[i]);
    BF_STRINGS exclude = {0};
    bf_arguments_values(arguments, "exclude", &exclude);
    BF_FREE char *home = bf_cli_home(arguments);
    struct bf_apply_options chosen = {.exclude = &exclude,
                                      .yes = bf_arguments_has(arguments, "yes"),
                                      .json = bf_cli_wants_json(arguments),
                                      .branch = bf_arguments_value(arguments, "branch"),
                                      .home = home};
    if (chosen.branch != NULL && (patches.count > 1 || exclude.count > 0))
        return bf_fail(err, BF_EINPUT,
                       "--branch takes the commits of one patch unchanged; name one patch, and "
                       "leave out --exclude");
    return bf_cli_apply(&patches, names_folder ? last : ".", &chosen, err);
}

const struct bf_command bf_command_apply = {
    .name = "apply",
    .topic = BF_TOPIC_BOXES,
    .usage = "PATCH... [DIR] [--yes] [--exclude GLOB]\n"
             "PATCH [DIR] --branch NAME [--yes]",
    .summary = "review patches, and apply all of them or none",
    .details =
        "Shows what the patch changes, points out changes that would run code later or loosen\n"
        "an agent's limits, vets the packages that it adds, and asks for confirmation. DIR\n"
        "defaults to the current folder. The patch is merged with any later changes in DIR.\n"
        "A patch cannot write outside DIR, into .git or through a symlink.",
    .examples = "boxfleet apply box-20260101-120000.patch ~/app\n"
                "boxfleet apply box-20260101-120000.patch ~/app --branch fix-login\n"
                "boxfleet patch TRIAL | boxfleet apply - ~/app --yes",
    .options = {options},
    .min_words = 1,
    .max_words = BF_ANY_WORDS,
    .run = run,
};
