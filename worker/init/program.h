/* Finds and executes a program, in the child. A script needs neither a run bit nor a #! line, and
 * that line may end in CRLF. */
#pragma once

#include "base/strings.h"

/* Runs argv or, if there is one, the shell command. Returns only if it fails, or with `probe`,
 * which runs nothing and returns 0 if the program and its interpreter are there. */
int program_run(const struct bf_strings *argv, const char *shell_command, bool probe,
                struct bf_err *err);
