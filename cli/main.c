/* Finds the command, parses its options, runs it, and turns an error into an exit code. */
#include "base/log.h"
#include "base/text.h"
#include "base/version.h"
#include "cli/command.h"
#include "cli/help.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

static int exit_code_for(const struct bf_err *err)
{
    switch (err->code) {
    case BF_EUNREACHABLE:
    case BF_EDENIED:
        return BF_EXIT_UNREACHABLE;
    case BF_EINPUT:
    case BF_EMISSING:
    case BF_ECONFLICT:
    case BF_ELIMIT:
    case BF_EGONE:
    case ENOENT:
    case ENOTDIR:
    case EISDIR:
    case EACCES:
        return BF_EXIT_USAGE;
    default:
        return BF_EXIT_LOOK;
    }
}

static const struct bf_command *find_command(const char *name, struct bf_err *err)
{
    BF_STRINGS names = {0};
    bf_strings_add(&names, "help");
    for (const struct bf_command *const *command = bf_commands; *command != NULL; command++) {
        if (strcmp((*command)->name, name) == 0)
            return *command;
        bf_strings_add(&names, (*command)->name);
    }
    const char *near = bf_nearest(name, (const char *const *)names.items);
    if (near != NULL)
        bf_err_set(err, BF_EINPUT, "unknown command \"%s\"; did you mean \"%s\"?", name, near);
    else
        bf_err_set(err, BF_EINPUT, "unknown command \"%s\"; `boxfleet --help` lists them", name);
    return NULL;
}

static bool takes_value(const char *word)
{
    for (const struct bf_option *option = bf_common_options; option->name != NULL; option++)
        if (bf_starts_with(word, "--") && strcmp(word + 2, option->name) == 0)
            return option->value != NULL;
    return false;
}

/* Takes the command's name out of argv, where common options may come before it. */
static const char *take_name(int *argc, char **argv)
{
    int at = 1;
    while (at < *argc && argv[at][0] == '-')
        at += takes_value(argv[at]) ? 2 : 1;
    if (at >= *argc)
        return NULL;
    const char *name = argv[at];
    memmove(&argv[at], &argv[at + 1], (size_t)(*argc - at) * sizeof *argv);
    --*argc;
    return name;
}

static int refuse_foreign_options(const struct bf_command *command,
                                  const struct bf_arguments *arguments, struct bf_err *err)
{
    int status = 0;
    for (const struct bf_option *option = command->foreign_options;
         option != NULL && option->name != NULL; option++) {
        if (!bf_arguments_has(arguments, option->name))
            continue;
        BF_FREE char *letter =
            option->letter != '\0' ? bf_format(" (-%c)", option->letter) : bf_strdup("");
        bf_log(BF_ERROR, "instead of --%s%s, use %s", option->name, letter, option->help);
        status =
            bf_fail(err, BF_EINPUT, "those are another program's options; nothing was started");
    }
    return status;
}

/* What a command would otherwise pass over in silence. */
static int refuse_dropped_options(const struct bf_command *command,
                                  const struct bf_arguments *arguments, struct bf_err *err)
{
    for (size_t i = 0; i < arguments->given_count; i++) {
        const struct bf_option *option = arguments->given[i].option;
        if (bf_option_may_repeat(option) || bf_arguments_once(arguments, option->name, err) == 0)
            continue;
        if (command->repeat_hint != NULL)
            bf_log(BF_INFO, "%s", command->repeat_hint);
        return -1;
    }
    if (command->no_json && bf_cli_wants_json(arguments))
        return bf_fail(err, BF_EINPUT, "%s has no JSON to write; leave out --json", command->name);
    return 0;
}

/* Names what is missing by its word in the usage, where that is a plain one such as RUN. */
static void explain_words(const struct bf_command *command, const struct bf_strings *words)
{
    BF_STRINGS usage = {0};
    bf_strings_split(&usage, command->usage != NULL ? command->usage : "", " .\n");
    if (words->count > command->max_words)
        bf_log(BF_ERROR, "unexpected argument \"%s\"%s", words->items[command->max_words],
               command->takes_command ? "; put -- before a command" : "");
    else if (words->count < usage.count && isupper((unsigned char)*usage.items[words->count]))
        bf_log(BF_ERROR, "%s is missing", usage.items[words->count]);
    else
        bf_log(BF_ERROR, "an argument is missing");
    bf_help_usage(command, stderr);
}

static int run_command(const struct bf_command *command, int argc, char **argv, struct bf_err *err)
{
    const struct bf_option *tables[BF_COUNT(command->options) + 3] = {bf_common_options};
    size_t count = 1;
    for (size_t i = 0; i < BF_COUNT(command->options) && command->options[i] != NULL; i++)
        tables[count++] = command->options[i];
    tables[count] = command->foreign_options;
    BF_AUTO(bf_arguments_free) struct bf_arguments arguments = {0};
    if (bf_arguments_parse(argc, argv, tables, &arguments, err) < 0 ||
        refuse_foreign_options(command, &arguments, err) < 0)
        return -1;
    if (bf_arguments_has(&arguments, "help")) {
        bf_help_command(command, stdout);
        return BF_EXIT_DONE;
    }
    if (refuse_dropped_options(command, &arguments, err) < 0)
        return -1;
    if (!command->takes_command)
        bf_strings_extend(&arguments.words, &arguments.trailing);
    if (arguments.words.count >= command->min_words && arguments.words.count <= command->max_words)
        return command->run(&arguments, err);
    explain_words(command, &arguments.words);
    return BF_EXIT_USAGE;
}

static int dispatch(int argc, char **argv, struct bf_err *err)
{
    if (argc == 2 && strcmp(argv[1], "--version") == 0) {
        (void)puts("boxfleet " BF_VERSION);
        return BF_EXIT_DONE;
    }
    const char *name = take_name(&argc, argv);
    bool wants_help = bf_same(name, "help");
    if (wants_help)
        name = take_name(&argc, argv);
    if (name == NULL) {
        wants_help |= bf_same(argv[argc - 1], "--help") || bf_same(argv[argc - 1], "-h");
        bf_help_overview(wants_help ? stdout : stderr);
        return wants_help ? BF_EXIT_DONE : BF_EXIT_USAGE;
    }
    const struct bf_command *command = find_command(name, err);
    if (command == NULL)
        return -1;
    if (!wants_help)
        return run_command(command, argc, argv, err);
    bf_help_command(command, stdout);
    return BF_EXIT_DONE;
}

/* Otherwise a socket or a database could take the place of a closed stdin, stdout or stderr. */
static void fill_standard_descriptors(void)
{
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0)
            (void)open("/dev/null", O_RDWR);
}

int main(int argc, char **argv)
{
    fill_standard_descriptors();
    (void)signal(SIGPIPE, SIG_IGN);
    struct bf_err err = {0};
    int code = dispatch(argc, argv, &err);
    if (code >= 0 && fflush(stdout) != 0 && errno != EPIPE)
        code = bf_fail(&err, errno, "cannot write to stdout");
    if (code >= 0)
        return code;
    /* A reader that has seen enough, such as head, is no fault. */
    if (err.code == EPIPE)
        return BF_EXIT_DONE;
    bf_log(BF_ERROR, "%s", err.msg);
    return exit_code_for(&err);
}
