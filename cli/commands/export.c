#include "bench/exchange/export.h"
#include "base/files.h"
#include "base/log.h"
#include "base/text.h"
#include "cli/client/runs.h"
#include "cli/command.h"
#include "cli/results/reports.h"

static const struct bf_option options[] = {
    {.name = "format",
     .value = "FORMAT",
     .help =
         "archive, csv, jsonl, harbor, messages or swebench (default: from the file extension)"},
    {.name = "with-inputs",
     .help = "put the tasks and kits in an archive too, so that it can be rerun"},
    {.name = "out", .value = "PATH", .help = "the file, or - for stdout; for harbor, a new folder"},
    {.name = "arm", .value = "NAME", .help = "only this arm's trials"},
    {.name = "repeat", .value = "N", .help = "only this repeat's trials"},
    {0},
};

static const char *format_of(const struct bf_arguments *arguments, const char *path)
{
    const char *named = bf_arguments_value(arguments, "format");
    if (named != NULL || path == NULL)
        return named;
    if (bf_ends_with(path, ".tar.zst"))
        return "archive";
    return bf_ends_with(path, ".csv") ? "csv" : bf_ends_with(path, ".jsonl") ? "jsonl" : NULL;
}

static int choose(const struct bf_arguments *arguments, struct bf_export *export,
                  struct bf_err *err)
{
    const char *repeat = bf_arguments_value(arguments, "repeat");
    export->path = bf_arguments_value(arguments, "out");
    export->format = bf_export_format(format_of(arguments, export->path), err);
    export->arm = bf_arguments_value(arguments, "arm");
    export->with_inputs = bf_arguments_has(arguments, "with-inputs");
    if (export->format == NULL)
        return -1;
    if (export->path == NULL)
        return bf_fail(err, BF_EINPUT, "name the output with --out PATH, or --out - for stdout");
    if (bf_same(export->path, "-") && (export->format->folder || bf_cli_wants_json(arguments)))
        return bf_fail(err, BF_EINPUT, "--out - cannot be used with --json or for a job folder");
    if (repeat != NULL && bf_parse_integer(repeat, 1, INT32_MAX, &export->repeat, err) < 0)
        return bf_wrap(err, "--repeat");
    return 0;
}

static void announce(const struct bf_arguments *arguments, const struct bf_export *export)
{
    BF_FREE char *parent = bf_path_parent(export->path);
    if (!bf_same(export->path, "-"))
        bf_log(BF_INFO, "wrote %lld trial%s to %s%s%s", (long long)export->written,
               bf_plural(export->written), export->path,
               export->format->folder ? "; to open it: pier view " : "",
               export->format->folder ? parent : "");
    if (!bf_cli_wants_json(arguments))
        return;
    BF_JSON *json = cJSON_CreateObject();
    bf_json_set_text(json, "out", export->path);
    bf_json_set_number(json, "trials", export->written);
    bf_cli_print_json(json);
}

static int run(const struct bf_arguments *arguments, struct bf_err *err)
{
    const char *name = arguments->words.items[0];
    BF_MANIFEST manifest = {0};
    struct bf_export export = {.manifest = &manifest};
    if (choose(arguments, &export, err) < 0)
        return -1;
    BF_CLIENT *client = bf_client_open(arguments, BF_CLIENT_READS, err);
    if (client == NULL || bf_runs_manifest(client, name, &manifest, err) < 0 ||
        bf_export_begin(&export, err) < 0)
        return -1;
    export.source = bf_reports_blob_source(client);
    if (bf_runs_trials(client, name, bf_export_add, &export, err) < 0) {
        export.failed = true;
        export.err = *err;
    }
    if (bf_export_finish(&export, err) < 0)
        return -1;
    announce(arguments, &export);
    return BF_EXIT_DONE;
}

const struct bf_command bf_command_export = {
    .name = "export",
    .topic = BF_TOPIC_RESULTS,
    .usage = "RUN [--format archive|csv|jsonl|harbor|messages|swebench] --out PATH",
    .summary = "export a run as an archive, CSV, JSON Lines, or for Harbor or SWE-bench",
    .details = "The archive format holds the whole run, with patches, logs and trajectories, for "
               "`import`.\n"
               "The jsonl format holds every metric and the manifest, and works as a --baseline.\n"
               "The messages format is JSON Lines of conversations, with their tools and rewards.",
    .examples = "boxfleet export main --out main.tar.zst\n"
                "boxfleet export main --out main.jsonl\n"
                "boxfleet export nightly --format harbor --out jobs/nightly\n"
                "boxfleet export nightly --format swebench --arm codex --repeat 1 --out p.jsonl",
    .options = {options},
    .min_words = 1,
    .max_words = 1,
    .run = run,
};
