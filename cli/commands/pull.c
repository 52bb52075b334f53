#include "base/files.h"
#include "base/image_name.h"
#include "base/log.h"
#include "base/text.h"
#include "bench/experiment/experiment.h"
#include "bench/secrets/credentials.h"
#include "cli/client/client.h"
#include "cli/command.h"
#include "proto/context.h"
#include "worker/sandbox/engines.h"

#include <errno.h>
#include <stdio.h>
#include <unistd.h>

enum { FIRST_PAUSE_SECONDS = 1, LONGEST_PAUSE_SECONDS = 256 };

/* Those that a run would pull: its own, or else all that its Dockerfile starts or copies from. */
static void add_names(const struct bf_image *image, const char *blobs, struct bf_strings *names)
{
    bool has_dockerfile = image->context != NULL || image->dockerfile != NULL;
    if (image->config != NULL)
        return;
    if (image->name != NULL && !(image->build && has_dockerfile)) {
        bf_strings_add(names, image->name);
    } else if (has_dockerfile) {
        BF_DOCKERFILE dockerfile = bf_image_dockerfile(image, blobs);
        bf_dockerfile_pulled_images(&dockerfile, names);
    }
}

static void add_names_of(const struct bf_manifest *manifest, const char *blobs,
                         struct bf_strings *names)
{
    BF_FREE struct bf_image **images = bf_manifest_images(manifest);
    for (size_t i = 0; images[i] != NULL; i++)
        add_names(images[i], blobs, names);
}

static int pull(struct bf_engine *engine, const char *name, const cJSON *secrets,
                struct bf_image_facts *facts, struct bf_err *err)
{
    struct bf_image_source source = {.image = &(struct bf_image){.name = (char *)name},
                                     .secrets = secrets};
    for (unsigned pause = FIRST_PAUSE_SECONDS; engine->pull_image(engine, &source, err) < 0;
         pause *= 2) {
        if (err->code != EAGAIN || pause > LONGEST_PAUSE_SECONDS)
            return -1;
        bf_log(BF_WARNING, "%s; retrying in %u s", err->msg, pause);
        sleep(pause);
    }
    return engine->inspect_image(engine, name, facts, err);
}

static cJSON *fetch(struct bf_engine *engine, const char *name, const cJSON *secrets)
{
    BF_IMAGE_FACTS facts = {0};
    struct bf_err err;
    struct bf_err absent;
    bool fetched = pull(engine, name, secrets, &facts, &err) == 0;
    /* One that was made here is in no registry. */
    if (!fetched && engine->inspect_image(engine, name, &facts, &absent) == 0) {
        bf_log(BF_WARNING, "%s; keeping the local copy", err.msg);
        fetched = true;
    }
    cJSON *row = cJSON_CreateObject();
    bf_json_set_text(row, "name", name);
    bf_json_set_text(row, "id", facts.id);
    bf_json_set_text(row, "error", fetched ? NULL : err.msg);
    return row;
}

static void print_row(const cJSON *row)
{
    const char *error = bf_json_text(row, "error");
    BF_FREE char *name = bf_text_line(bf_json_text(row, "name"));
    BF_FREE char *detail = bf_text_line(error != NULL ? error : bf_json_text(row, "id"));
    printf("%-6s  %s  %s\n", error != NULL ? "FAILED" : "ok", name, detail);
    fflush(stdout);
}

static int fetch_all(const struct bf_arguments *arguments, struct bf_engine *engine,
                     const struct bf_strings *names, const cJSON *secrets)
{
    BF_JSON *json = cJSON_CreateObject();
    cJSON *rows = cJSON_AddArrayToObject(json, "images");
    size_t fetched = 0;
    for (size_t i = 0; i < names->count; i++) {
        cJSON *row = fetch(engine, names->items[i], secrets);
        cJSON_AddItemToArray(rows, row);
        fetched += bf_json_text(row, "error") == NULL;
        if (!bf_cli_wants_json(arguments))
            print_row(row);
    }
    if (bf_cli_wants_json(arguments))
        bf_cli_print_json(json);
    else
        printf("%zu of %zu image%s in %s\n", fetched, names->count, bf_plural(names->count),
               engine->facts.root);
    return fetched == names->count ? BF_EXIT_DONE : BF_EXIT_LOOK;
}

static int run(const struct bf_arguments *arguments, struct bf_err *err)
{
    BF_FREE char *home = bf_cli_home(arguments);
    BF_FREE char *blobs = bf_path_join(home, BF_CLIENT_CACHE);
    BF_EXPERIMENT experiment = {0};
    bf_experiment_read(arguments, BF_TO_CHECK, &experiment);
    BF_STRINGS names = {0};
    if (bf_experiment_check(&experiment, err) < 0 || bf_make_folders(home, 0700, err) < 0)
        return -1;
    for (size_t i = 0; i < experiment.draft_count; i++) {
        struct bf_draft *draft = &experiment.drafts[i];
        if (bf_task_pack(draft, home, blobs, err) < 0)
            return -1;
        add_names_of(&(struct bf_manifest){.tasks = &draft->task, .task_count = 1}, blobs, &names);
    }
    add_names_of(&experiment.manifest, blobs, &names);
    bf_strings_sort_unique(&names);

    BF_JSON *secrets = cJSON_CreateObject();
    for (size_t i = 0; i < names.count; i++) {
        BF_FREE char *registry = bf_image_registry(names.items[i]);
        bf_credentials_add(registry, secrets);
    }
    BF_ENGINE *engine = bf_engine_open_for_images(home);
    return fetch_all(arguments, engine, &names, secrets);
}

const struct bf_command bf_command_pull = {
    .name = "pull",
    .topic = BF_TOPIC_RUNS,
    .usage = "TASKS... [options]",
    .summary = "fetch the tasks' images ahead of a run",
    .details =
        "Pulls each task's image, or the base images of its Dockerfile, with your registry\n"
        "credentials. Without Docker, or with another BOXFLEET_WORKER_ENGINE, it needs only "
        "skopeo,\n"
        "and a run that you start here sends those images to its hosts through the scheduler.\n"
        "The exit code is 1 if an image could not be pulled.",
    .examples = "boxfleet pull tasks/\nboxfleet pull tasks/ --task 'django-*'",
    .options = {bf_task_options},
    .min_words = 1,
    .max_words = BF_ANY_WORDS,
    .run = run,
};
