/* A resumed box has the options that it was started with, as far as it is given no others. */
#include "bench/box/kept.h"

#include "base/files.h"
#include "base/text.h"
#include "bench/model/model.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Lists of names, with a space on either side of each. */
static const char of_one_session[] =
    " prompt patch apply aplicar yes keep resume dry-run home scheduler token-file json ";
static const char of_the_program[] = " harness interactive ";
static const char of_the_model[] = " model base-url price prices effort ";
static const char of_the_network[] = " network allow ";

static bool is_among(const char *list, const char *name)
{
    BF_FREE char *word = bf_format(" %s ", name);
    return strstr(list, word) != NULL;
}

/* The next session may start in another folder. */
static bool is_relative_path(const char *name, const char *value)
{
    bool is_path = bf_same(name, "mount") || bf_same(name, "prices") ||
                   (bf_same(name, "harness") && strpbrk(value, "/.") != NULL && bf_is_file(value));
    return is_path && value[0] != '/';
}

void bf_kept_note_options(struct bf_kept *kept, const struct bf_arguments *arguments)
{
    struct bf_strings *options = &kept->record.options;
    BF_FREE char *here = getcwd(NULL, 0);
    for (size_t i = 0; i < arguments->given_count; i++) {
        const char *name = arguments->given[i].option->name;
        const char *value = arguments->given[i].value;
        if (is_among(of_one_session, name))
            continue;
        if (value == NULL)
            bf_strings_add(options, name);
        else if (here != NULL && is_relative_path(name, value))
            bf_strings_addf(options, "%s=%s/%s", name, here, value);
        else
            bf_strings_addf(options, "%s=%s", name, value);
    }
    bf_strings_extend(&kept->record.command, &arguments->trailing);
    kept->record.project = realpath(arguments->words.items[0], NULL);
    if (kept->record.project == NULL)
        kept->record.project = bf_strdup(arguments->words.items[0]);
}

static const struct bf_option *find_option(const struct bf_option *const *tables, const char *name)
{
    for (; *tables != NULL; tables++)
        for (const struct bf_option *option = *tables; option->name != NULL; option++)
            if (bf_same(option->name, name))
                return option;
    return NULL;
}

static bool is_overridden(const struct bf_arguments *given, const char *name, bool of_a_harness)
{
    bool has_command = given->trailing.count > 0;
    return bf_arguments_has(given, name) || (has_command && of_a_harness) ||
           (is_among(of_the_program, name) &&
            (has_command || bf_arguments_has(given, "harness"))) ||
           (bf_same(name, "interactive") && bf_arguments_has(given, "prompt")) ||
           (is_among(of_the_model, name) && bf_arguments_has(given, "model")) ||
           (is_among(of_the_network, name) &&
            (bf_arguments_has(given, "network") || bf_arguments_has(given, "allow")));
}

/* These made the box's files, so a later session cannot change them. */
static int check_given(const struct bf_kept *kept, const struct bf_arguments *given,
                       struct bf_err *err)
{
    for (size_t i = 0; i < given->given_count; i++) {
        const char *name = given->given[i].option->name;
        BF_FREE char *option =
            bf_format("%s=%s", name, given->given[i].value != NULL ? given->given[i].value : "");
        bool is_fixed = is_among(" setup include exclude ", name) ||
                        (bf_same(name, "image") && kept->record.image.context != NULL);
        if (is_fixed && !bf_strings_has(&kept->record.options, option))
            return bf_fail(err, BF_EINPUT,
                           "--%s cannot change in a kept box; leave it out, or start another box",
                           name);
        if (bf_same(name, "keep") && !bf_same(given->given[i].value, kept->name))
            return bf_fail(err, BF_EINPUT, "a resumed box keeps its name; leave out --keep");
    }
    return 0;
}

int bf_kept_recall_options(const struct bf_kept *kept, const struct bf_arguments *given,
                           const struct bf_option *const *tables, struct bf_arguments *out,
                           struct bf_err *err)
{
    if (check_given(kept, given, err) < 0)
        return -1;
    const struct bf_option *const model_tables[] = {bf_model_options, NULL};
    for (size_t i = 0; i < kept->record.options.count; i++) {
        const char *noted = kept->record.options.items[i];
        size_t length = strcspn(noted, "=");
        BF_FREE char *name = bf_strndup(noted, length);
        const char *value = noted[length] == '=' ? noted + length + 1 : NULL;
        const struct bf_option *option = find_option(tables, name);
        if (option != NULL && !is_overridden(given, name, find_option(model_tables, name) != NULL))
            *BF_APPEND(out->given, out->given_count) = (struct bf_given){option, value};
    }
    for (size_t i = 0; i < given->given_count; i++)
        *BF_APPEND(out->given, out->given_count) = given->given[i];
    bf_strings_add(&out->words,
                   given->words.count > 0 ? given->words.items[0] : kept->record.project);
    bool has_program = given->trailing.count > 0 || bf_arguments_has(given, "harness");
    bf_strings_extend(&out->trailing, has_program ? &given->trailing : &kept->record.command);
    return 0;
}
