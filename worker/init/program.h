/* Finds and executes a program, in the child. A script needs neither a run bit nor a #! line, and
 * that line may end in CRLF. */
#pragma once

#include "proto/link.h"

/* Runs argv or, if there is one, the shell command. Returns only if it fails, or with BF_RUN_PROBE,
 * which runs nothing and returns 0 if the program and its interpreter are there. */
int program_run(const struct bf_strings *argv, const char *shell_command, int flags,
                struct bf_err *err);
