/* The man page and the shells' completions, from the same tables as --help. */
#include "base/text.h"
#include "base/version.h"
#include "bench/harness/harness.h"
#include "cli/command.h"
#include "cli/help.h"

#include <string.h>

typedef void option_printer(const struct bf_option *option);

static void print_table(const struct bf_option *option, option_printer *print)
{
    for (; option->name != NULL; option++)
        print(option);
}

static void print_own_options(const struct bf_command *command, option_printer *print)
{
    for (size_t i = 0; i < BF_COUNT(command->options) && command->options[i] != NULL; i++)
        print_table(command->options[i], print);
}

static void for_each_command(void (*print)(const struct bf_command *command))
{
    for (enum bf_topic topic = 0; topic < BF_TOPIC_HIDDEN; topic++) {
        for (const struct bf_command *const *command = bf_commands; *command != NULL; command++) {
            if ((*command)->topic == topic)
                print(*command);
        }
    }
}

static char *builtin_harnesses(void)
{
    BF_STRINGS names = {0};
    bf_harness_builtins(&names);
    return bf_strings_join(&names, " ");
}

/* The man page */

/* Writes each line of text between `before` and `after`, so that roff shows it as it is. */
static void print_roff(const char *before, const char *text, const char *after)
{
    BF_STRINGS lines = {0};
    bf_strings_split(&lines, text != NULL ? text : "", "\n");
    for (size_t i = 0; i < lines.count; i++) {
        printf("%s\\&", before);
        for (const char *c = lines.items[i]; *c != '\0'; c++) {
            const char *escape = *c == '-'    ? "\\-"
                                 : *c == '\\' ? "\\e"
                                 : *c == '\'' ? "\\(aq"
                                 : *c == '`'  ? "\\(ga"
                                 : *c == '~'  ? "\\(ti"
                                              : NULL;
            (void)(escape != NULL ? fputs(escape, stdout) : putchar(*c));
        }
        printf("%s\n", after);
    }
}

static void print_man_option(const struct bf_option *option)
{
    BF_FREE char *form = bf_format("--%s%s%s%s%s", option->name, option->alias ? ", --" : "",
                                   option->alias ? option->alias : "", option->value ? " " : "",
                                   option->value ? option->value : "");
    print_roff(".TP\n\\fB", form, "\\fR");
    print_roff("", option->help, "");
}

static void print_man_command(const struct bf_command *command)
{
    BF_FREE char *lead = bf_format("\\fBboxfleet %s\\fR ", command->name);
    printf(".SS %s\n", command->name);
    print_roff("", command->summary, "\n.PP");
    print_roff(lead, command->usage, "\n.br");
    if (command->details != NULL)
        printf(".PP\n");
    print_roff("", command->details, "");
    print_own_options(command, print_man_option);
    printf(".PP\n");
    print_roff("\\fI", command->examples, "\\fR\n.br");
}

static void print_man(void)
{
    printf(".\\\" -*- coding: UTF-8 -*-\n"
           ".TH BOXFLEET 1 \"\" \"boxfleet " BF_VERSION "\"\n.nh\n.ad l\n"
           ".SH NAME\nboxfleet \\- run coding agents in disposable boxes, and compare them\n"
           ".SH SYNOPSIS\n.B boxfleet\n.I COMMAND\n[options]\n"
           ".SH OPTIONS\nEvery command takes these.\n");
    print_table(bf_common_options, print_man_option);
    printf(".SH COMMANDS\n");
    for_each_command(print_man_command);
    printf(".SH EXIT STATUS\n"
           ".TP\n"
           "0\n"
           "Done, even if trials failed their tests.\n"
           ".TP\n"
           "1\n"
           "Done, but something needs attention, such as a trial that ended in an error or an "
           "invalid task.\n"
           ".TP\n"
           "2\n"
           "Invalid usage or input; nothing was started.\n"
           ".TP\n"
           "3\n"
           "Docker, the scheduler or an index is unreachable.\n"
           ".PP\n"
           "\\fBbox\\fR and \\fBexec\\fR exit as their command does.\n"
           ".SH SEE ALSO\n"
           "The manual, in share/doc/boxfleet.\n");
}

/* bash */

static void print_bash_name(const struct bf_command *command)
{
    printf(" %s", command->name);
}

static void print_bash_option(const struct bf_option *option)
{
    printf(" --%s", option->name);
}

static void print_bash_case(const struct bf_command *command)
{
    printf("        %s) words='", command->name);
    print_own_options(command, print_bash_option);
    print_table(bf_common_options, print_bash_option);
    printf("' ;;\n");
}

static void print_bash(void)
{
    BF_FREE char *harnesses = builtin_harnesses();
    printf("# shellcheck shell=bash\n_boxfleet() {\n    local words=''\n"
           "    if ((COMP_CWORD == 1)); then\n        words='");
    for_each_command(print_bash_name);
    printf("'\n    elif [[ $3 == --harness ]]; then\n        words='%s'\n"
           "    elif [[ $2 == -* ]]; then\n        case ${COMP_WORDS[1]} in\n",
           harnesses);
    for_each_command(print_bash_case);
    printf(
        "        esac\n    fi\n    mapfile -t COMPREPLY < <(compgen -W \"$words\" -- \"$2\")\n}\n"
        "complete -o default -F _boxfleet boxfleet\n");
}

/* zsh */

/* For the inside of single quotes, with what zsh's specifications treat as special escaped. */
static void print_zsh_text(const char *text)
{
    for (; *text != '\0'; text++) {
        if (strchr("[]:\\", *text) != NULL)
            (void)putchar('\\');
        (void)(*text == '\'' ? fputs("'\\''", stdout) : putchar(*text));
    }
}

static void print_zsh_name(const struct bf_command *command)
{
    printf("        '%s:", command->name);
    print_zsh_text(command->summary);
    printf("'\n");
}

static void print_zsh_option(const struct bf_option *option)
{
    printf("    '*--%s[", option->name);
    print_zsh_text(option->help);
    printf("]");
    if (option->value != NULL) {
        printf(":");
        print_zsh_text(option->value);
        printf(":%s",
               bf_same(option->name, "harness") ? "{compadd -a harnesses; _files}" : "_files");
    }
    printf("' \\\n");
}

static void print_zsh_case(const struct bf_command *command)
{
    printf("%s) _arguments -S \\\n", command->name);
    print_own_options(command, print_zsh_option);
    print_table(bf_common_options, print_zsh_option);
    printf("    '*:file:_files' ;;\n");
}

static void print_zsh(void)
{
    BF_FREE char *harnesses = builtin_harnesses();
    printf("#compdef boxfleet\nlocal -a harnesses=(%s)\n"
           "if ((CURRENT == 2)); then\n    local -a choices=(\n",
           harnesses);
    for_each_command(print_zsh_name);
    printf("    )\n    _describe command choices\n    return\nfi\n"
           "shift words\n((CURRENT--))\ncase $words[1] in\n");
    for_each_command(print_zsh_case);
    printf("esac\n");
}

static int run(const struct bf_arguments *arguments, struct bf_err *err)
{
    const char *form = arguments->words.items[0];
    if (bf_same(form, "man"))
        print_man();
    else if (bf_same(form, "bash"))
        print_bash();
    else if (bf_same(form, "zsh"))
        print_zsh();
    else
        return bf_fail(err, BF_EINPUT, "unknown format \"%s\"; choose man, bash or zsh", form);
    return BF_EXIT_DONE;
}

const struct bf_command bf_command_manual = {
    .name = "manual",
    .topic = BF_TOPIC_SETUP,
    .usage = "man|bash|zsh",
    .summary = "print the man page, or a shell's completions",
    .details = "An installed boxfleet has all three in place already.",
    .examples = "boxfleet manual man | man -l -\n"
                "source <(boxfleet manual bash)",
    .min_words = 1,
    .max_words = 1,
    .run = run,
};
