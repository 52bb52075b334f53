#include "cli/help.h"

#include "base/buffer.h"

#include <string.h>

enum { OPTION_COLUMN = 28, PAGE_WIDTH = 100 };

const char *const bf_topic_titles[] = {"Runs", "Results", "Boxes", "Fleet", "Guards", "Setup"};

void bf_help_overview(FILE *out)
{
    (void)fputs("boxfleet runs coding agents in disposable Docker boxes, and says which harness "
                "is better.\n\nUsage: boxfleet COMMAND [options]\n",
                out);
    for (enum bf_topic topic = 0; topic < BF_TOPIC_HIDDEN; topic++) {
        (void)fprintf(out, "\n%s:\n", bf_topic_titles[topic]);
        for (const struct bf_command *const *command = bf_commands; *command != NULL; command++)
            if ((*command)->topic == topic)
                (void)fprintf(out, "  %-11s%s\n", (*command)->name, (*command)->summary);
    }
    (void)fputs("\nExamples:\n  boxfleet demo\n"
                "  boxfleet run tasks/ --harness oracle --harness ./my-agent.yaml --repeats 4\n"
                "\n`boxfleet COMMAND --help` gives a command's options and examples.\n",
                out);
}

void bf_help_usage(const struct bf_command *command, FILE *out)
{
    BF_STRINGS forms = {0};
    bf_strings_split(&forms, command->usage != NULL ? command->usage : "", "\n");
    (void)fprintf(out, "Usage: boxfleet %s %s\n", command->name,
                  forms.count > 0 ? forms.items[0] : "");
    for (size_t i = 1; i < forms.count; i++)
        (void)fprintf(out, "       boxfleet %s %s\n", command->name, forms.items[i]);
}

/* Prints text from the option column on, breaking lines between words. */
static void print_wrapped(const char *text, FILE *out)
{
    BF_STRINGS words = {0};
    bf_strings_split(&words, text, " ");
    size_t column = OPTION_COLUMN;
    for (size_t i = 0; i < words.count; i++) {
        size_t width = strlen(words.items[i]) + 1;
        if (i > 0 && column + width > PAGE_WIDTH) {
            (void)fprintf(out, "\n%*s", OPTION_COLUMN, "");
            column = OPTION_COLUMN;
        }
        (void)fprintf(out, " %s", words.items[i]);
        column += width;
    }
    (void)fputc('\n', out);
}

static void print_options(const struct bf_option *option, FILE *out)
{
    for (; option->name != NULL; option++) {
        BF_BUFFER form = {0};
        bf_buffer_add_text(&form, "  ");
        if (option->letter != '\0')
            bf_buffer_printf(&form, "-%c, ", option->letter);
        bf_buffer_printf(&form, "--%s", option->name);
        if (option->alias != NULL)
            bf_buffer_printf(&form, ", --%s", option->alias);
        if (option->value != NULL)
            bf_buffer_printf(&form, " %s", option->value);
        if (form.length >= OPTION_COLUMN)
            (void)fprintf(out, "%s\n%*s", form.data, OPTION_COLUMN, "");
        else
            (void)fprintf(out, "%-*s", OPTION_COLUMN, form.data);
        print_wrapped(option->help, out);
    }
}

void bf_help_command(const struct bf_command *command, FILE *out)
{
    (void)fprintf(out, "boxfleet %s: %s\n\n", command->name, command->summary);
    bf_help_usage(command, out);
    if (command->details != NULL)
        (void)fprintf(out, "\n%s\n", command->details);
    (void)fputs("\nOptions:\n", out);
    for (size_t i = 0; i < BF_COUNT(command->options) && command->options[i] != NULL; i++)
        print_options(command->options[i], out);
    print_options(bf_common_options, out);

    BF_STRINGS examples = {0};
    bf_strings_split(&examples, command->examples != NULL ? command->examples : "", "\n");
    for (size_t i = 0; i < examples.count; i++)
        (void)fprintf(out, "%s  %s\n", i == 0 ? "\nExamples:\n" : "", examples.items[i]);
}
