/* What a client library cannot do over HTTP: start the local scheduler, and pack what only this
 * machine has. It prints keys for the body of POST /v1/boxes. */
#include "base/blob_writer.h"
#include "base/files.h"
#include "bench/box/box.h"
#include "bench/secrets/secrets.h"
#include "cli/client/blobs.h"
#include "cli/command.h"

static const struct bf_option options[] = {
    {.name = "image",
     .value = "IMAGE",
     .help = "the image; it is uploaded if only this machine has it"},
    {.name = "context", .value = "DIR", .help = "a folder with a Dockerfile, to build from"},
    {.name = "packages", .value = "pypi,npm", .help = "add the addresses of these indexes"},
    {.name = "project",
     .value = "DIR",
     .help = "upload a copy of this folder, without its secrets"},
    {.name = "include",
     .value = "GLOB",
     .help = "with --project: also copy paths that match; may repeat"},
    {.name = "exclude",
     .value = "GLOB",
     .help = "with --project: leave out paths that match; may repeat"},
    {0},
};

static int pack_context(const char *folder, const char *blobs, struct bf_image *image,
                        struct bf_err *err)
{
    BF_FREE char *dockerfile = bf_path_join(folder, "Dockerfile");
    if (!bf_is_file(dockerfile))
        return bf_fail(err, BF_EINPUT, "there is no %s to build from", dockerfile);
    struct bf_blob blob;
    if (bf_blob_pack(blobs, folder, NULL, &blob, err) < 0)
        return -1;
    image->context = bf_strdup(blob.name.hex);
    return 0;
}

static int pack(const struct bf_arguments *arguments, const char *blobs, struct bf_task *task,
                struct bf_err *err)
{
    const char *context = bf_arguments_value(arguments, "context");
    task->environment.image.name = bf_strdup(bf_arguments_value(arguments, "image"));
    if (context != NULL && pack_context(context, blobs, &task->environment.image, err) < 0)
        return -1;
    const char *project = bf_arguments_value(arguments, "project");
    BF_FREE char *home = bf_cli_home(arguments);
    if (project != NULL)
        return bf_box_pack_project(arguments, project, home, blobs, task, err);
    if (bf_arguments_has(arguments, "include") || bf_arguments_has(arguments, "exclude"))
        return bf_fail(err, BF_EINPUT,
                       "--include and --exclude are for a project; add --project DIR");
    return 0;
}

static int run(const struct bf_arguments *arguments, struct bf_err *err)
{
    BF_CLIENT *client = bf_client_open(arguments, BF_CLIENT_RUNS, err);
    BF_MANIFEST manifest = {0};
    struct bf_task *task = BF_APPEND(manifest.tasks, manifest.task_count);
    const char *packages = bf_arguments_value(arguments, "packages");
    bf_strings_split(&manifest.settings.packages, packages != NULL ? packages : "", ",");
    if (client == NULL || pack(arguments, bf_client_blobs(client), task, err) < 0 ||
        bf_client_push_manifest(client, &manifest, err) < 0)
        return -1;
    cJSON *secrets = bf_secrets_for_run(&manifest, err);
    if (secrets == NULL)
        return -1;
    BF_JSON *keys = cJSON_CreateObject();
    bf_json_set(keys, "secrets", secrets);
    bf_json_set(keys, "image", bf_record_json(&bf_image_shape, &task->environment.image));
    bf_json_set_text(keys, "project", task->snapshot);
    bf_cli_print_json(keys);
    return BF_EXIT_DONE;
}

const struct bf_command bf_command_prepare = {
    .name = "prepare",
    .topic = BF_TOPIC_HIDDEN,
    .usage = "[--image IMAGE] [--context DIR] [--project DIR] [--packages pypi,npm]",
    .summary = "upload what a live box needs, and print the JSON fields for POST /v1/boxes",
    .details = "The output holds your registry credentials and proxies, as the hosts need them.",
    .examples = "boxfleet prepare --image python:3.12 --project . > box.json",
    .options = {options},
    .run = run,
};
