#include "base/log.h"

#include "base/json.h"
#include "base/text.h"
#include "base/units.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char *daemon_component;

void bf_log_as_daemon(const char *component)
{
    daemon_component = component;
}

static char *json_line(enum bf_level level, const char *message)
{
    static const char *const levels[] = {"debug", "info", "warning", "error"};
    BF_JSON *line = cJSON_CreateObject();
    bf_json_set_text(line, "time", bf_show_time(bf_wall_ms()).text);
    bf_json_set_text(line, "level", levels[level]);
    bf_json_set_text(line, "component", daemon_component);
    bf_json_set_text(line, "message", message);
    return bf_json_print(line);
}

void bf_log(enum bf_level level, const char *fmt, ...)
{
    static const char *const prefixes[] = {"debug: ", "", "warning: ", "boxfleet: "};
    if (level == BF_DEBUG && !bf_same(getenv("BOXFLEET_DEBUG"), "1"))
        return;
    va_list args;
    va_start(args, fmt);
    BF_FREE char *raw = bf_vformat(fmt, args);
    va_end(args);
    BF_FREE char *message = bf_text_printable(raw, strlen(raw));
    BF_FREE char *line = daemon_component != NULL ? json_line(level, message)
                                                  : bf_format("%s%s", prefixes[level], message);
    (void)fprintf(stderr, "%s\n", line);
}
