#include "base/text.h"
#include "base/units.h"
#include "bench/experiment/settings.h"
#include "bench/run/template_parts.h"
#include "cli/box/console.h"
#include "cli/box/running.h"
#include "cli/command.h"

#include <stdlib.h>

static const struct bf_option options[] = {
    {.name = "dir", .value = "DIR", .help = "the working directory in the box"},
    {.name = "user", .value = "USER", .help = "run as this user of the box"},
    {.name = "env", .value = "NAME", .help = "pass this environment variable; may repeat"},
    {.name = "timeout", .value = "TIME", .help = "kill the command's processes after this long"},
    {.name = "interactive", .help = "run the command in an interactive terminal", .letter = 'i'},
    {0},
};

static void free_request(struct bf_stream_request *request)
{
    bf_record_free(&bf_stream_request_shape, request);
}

static int read_request(const struct bf_arguments *arguments, struct bf_stream_request *request,
                        struct bf_err *err)
{
    if (arguments->trailing.count == 0)
        return bf_fail(err, BF_EINPUT, "there is nothing to run; add -- COMMAND");
    bf_strings_extend(&request->command, &arguments->trailing);
    request->dir = bf_strdup(bf_arguments_value(arguments, "dir"));
    request->user = bf_strdup(bf_arguments_value(arguments, "user"));
    const char *timeout = bf_arguments_value(arguments, "timeout");
    if (timeout != NULL && bf_parse_duration(timeout, &request->timeout_seconds, err) < 0)
        return bf_wrap(err, "--timeout");
    if (request->terminal)
        bf_map_set(&request->env, "TERM", bf_console_term());
    BF_STRINGS names = {0};
    bf_arguments_values(arguments, "env", &names);
    for (size_t i = 0; i < names.count; i++) {
        if (bf_check_passed(names.items[i], err) < 0)
            return bf_wrap(err, "--env");
        bf_map_set(&request->env, names.items[i], getenv(names.items[i]));
    }
    return 0;
}

static int run(const struct bf_arguments *arguments, struct bf_err *err)
{
    struct bf_console console = bf_console_for(bf_arguments_has(arguments, "interactive"));
    BF_AUTO(free_request) struct bf_stream_request request = {.kind = BF_STREAM_EXEC};
    bf_console_describe(&console, &request);
    if (read_request(arguments, &request, err) < 0)
        return -1;
    BF_CLIENT *client = bf_client_open(arguments, BF_CLIENT_READS, err);
    BF_FREE char *box =
        client != NULL ? bf_running_find(client, arguments->words.items[0], err) : NULL;
    BF_JSON *json = bf_record_json(&bf_stream_request_shape, &request);
    BF_CLOSE int stream = box != NULL ? bf_client_stream(client, box, json, err) : -1;
    if (stream < 0)
        return bf_console_failure(err);
    struct bf_stream_end end = {0};
    if (bf_console_run(&console, stream, &end, err) < 0) {
        if (err->code != BF_EMISSING)
            return bf_console_failure(err);
        end = (struct bf_stream_end){.end = BF_END_CANNOT_START, .detail = bf_strdup(err->msg)};
    }
    int exit_code = bf_console_exit_code(&console, &end);
    free(end.detail);
    return exit_code;
}

const struct bf_command bf_command_exec = {
    .name = "exec",
    .topic = BF_TOPIC_BOXES,
    .usage = "BOX [options] -- COMMAND...",
    .summary = "run a command in a running box",
    .details =
        "BOX is an id from `boxfleet ps`, or a running trial, which is then marked as touched.\n"
        "The exit code is the command's, or 124 on a timeout, 127 if it cannot start, or\n"
        "125 if boxfleet itself failed.",
    .examples = "boxfleet exec BOX -- ps ax\n"
                "boxfleet exec nightly/fix-parser/codex/1 --interactive -- bash",
    .options = {options},
    .min_words = 1,
    .max_words = 1,
    .takes_command = true,
    .no_json = true,
    .run = run,
};
