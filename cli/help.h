/* --help, from the commands' own tables. */
#pragma once

#include "cli/command.h"

#include <stdio.h>

/* The heading of each enum bf_topic but the hidden one. */
extern const char *const bf_topic_titles[];

void bf_help_overview(FILE *out);
void bf_help_command(const struct bf_command *command, FILE *out);
/* Each form of the command, on its own line. */
void bf_help_usage(const struct bf_command *command, FILE *out);
