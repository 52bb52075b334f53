#include "cli/command.h"

#include "base/files.h"

#include <pwd.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

const struct bf_option bf_common_options[] = {
    {.name = "json", .help = "write one JSON document to stdout"},
    {.name = "home", .value = "DIR", .help = "the state folder (BOXFLEET_HOME)"},
    {.name = "scheduler", .value = "URL", .help = "a fleet's scheduler (BOXFLEET_SCHEDULER)"},
    {.name = "token-file",
     .value = "FILE",
     .help = "a file with the scheduler's token (or set BOXFLEET_TOKEN)"},
    {.name = "help", .letter = 'h', .help = "show this help"},
    {0},
};

static const char *variable(const char *name)
{
    const char *value = getenv(name);
    return value != NULL && value[0] != '\0' ? value : NULL;
}

static char *default_home(void)
{
    if (variable("XDG_STATE_HOME") != NULL)
        return bf_path_join(variable("XDG_STATE_HOME"), "boxfleet");
    const char *home = variable("HOME");
    if (home == NULL) {
        const struct passwd *user = getpwuid(getuid());
        home = user != NULL ? user->pw_dir : "/";
    }
    return bf_path_join(home, ".local/state/boxfleet");
}

char *bf_cli_home(const struct bf_arguments *arguments)
{
    const char *named = bf_arguments_value(arguments, "home");
    if (named == NULL)
        named = variable("BOXFLEET_HOME");
    BF_FREE char *home = named != NULL ? bf_strdup(named) : default_home();
    BF_FREE char *here = home[0] != '/' ? getcwd(NULL, 0) : NULL;
    return here != NULL ? bf_path_join(here, home) : BF_TAKE(home);
}

const char *bf_cli_scheduler(const struct bf_arguments *arguments)
{
    const char *url = bf_arguments_value(arguments, "scheduler");
    return url == NULL ? variable("BOXFLEET_SCHEDULER") : url[0] != '\0' ? url : NULL;
}

bool bf_cli_wants_json(const struct bf_arguments *arguments)
{
    return bf_arguments_has(arguments, "json");
}

void bf_cli_print_json(const cJSON *json)
{
    BF_FREE char *text = bf_json_print(json);
    (void)puts(text);
}
