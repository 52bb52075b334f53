/* A service's `image` and `build`. */
#include "bench/compose/reader.h"

#include "base/dockerfile.h"
#include "base/files.h"
#include "base/image_name.h"
#include "base/text.h"

#include <string.h>

static void set_arguments(struct bf_compose_reader *reader, const struct bf_section *build,
                          struct bf_dockerfile *dockerfile)
{
    BF_AUTO(bf_variables_free) struct bf_variables arguments = {0};
    if (bf_compose_items(build, "args") != NULL)
        bf_compose_variables(reader, build, "args", &arguments);
    const cJSON *argument = NULL;
    cJSON_ArrayForEach(argument, arguments.secret)
        bf_section_fault(build, "args",
                         "would put the secret %s, from --env, into an image; read it under "
                         "environment instead",
                         argument->valuestring);
    cJSON_ArrayForEach(argument, arguments.plain) {
        if (strpbrk(argument->valuestring, "\r\n") != NULL)
            bf_section_fault(build, "args",
                             "gives %s several lines; put them in a file, and COPY it",
                             argument->string);
        else if (strlen(dockerfile->text) > BF_COMPOSE_MAX_BYTES)
            bf_section_fault(build, "args", "make the Dockerfile exceed the limit of %d MiB",
                             BF_COMPOSE_MAX_BYTES >> 20);
        else if (!bf_dockerfile_set_argument(dockerfile, argument->string, argument->valuestring))
            bf_problems_warn(build->problems, build->file, bf_section_line(build, "args"),
                             "the build argument %s has no effect; add `ARG %s` to the Dockerfile",
                             argument->string, argument->string);
    }
}

static int read_dockerfile(struct bf_compose_reader *reader, const struct bf_section *build,
                           const char *context, int line, struct bf_buffer *text)
{
    const char *name = bf_section_text(build, "dockerfile");
    const char *inline_text = bf_section_text(build, "dockerfile_inline");
    if (inline_text != NULL) {
        if (name != NULL)
            bf_section_fault(build, "dockerfile", "and dockerfile_inline are both given; keep one");
        bf_buffer_add_text(text, inline_text);
        return 0;
    }
    line = name != NULL ? bf_section_line(build, "dockerfile") : line;
    BF_FREE char *path = bf_compose_path(reader, context, name != NULL ? name : "Dockerfile", line);
    if (path == NULL)
        return -1;
    BF_FREE char *own_rules = bf_format("%s/%s.dockerignore", reader->request->task, path);
    if (bf_is_file(own_rules))
        return bf_problems_fault(build->problems, build->file, line,
                                 "%s.dockerignore is not supported; move its rules to the "
                                 ".dockerignore of the context",
                                 path);
    return bf_compose_read_text(reader, path, line, text);
}

/* NULL after a fault. */
static char *read_context(const struct bf_compose_reader *reader, const char *written, int line)
{
    if (strstr(written, "://") != NULL || bf_starts_with(written, "git@")) {
        bf_problems_fault(reader->root.problems, reader->root.file, line,
                          "a build context at a URL is not supported; put its files in the task's "
                          "folder");
        return NULL;
    }
    BF_FREE char *context = bf_compose_path(reader, reader->request->folder, written, line);
    BF_FREE char *host_path = context != NULL ? bf_compose_host_path(reader, context) : NULL;
    if (context == NULL || bf_is_folder(host_path))
        return BF_TAKE(context);
    bf_problems_fault(reader->root.problems, reader->root.file, line,
                      "the task has no folder %s to build from; add it, or correct the path",
                      context);
    return NULL;
}

/* Whether it only says again how Harbor builds `main`, which the task's reader sees to. */
static bool restates_default(const struct bf_compose_reader *reader, const struct bf_section *build,
                             const char *context)
{
    const char *name = bf_node_text(build->map, "dockerfile");
    return bf_same(context, reader->request->folder) &&
           (name == NULL || bf_same(name, "Dockerfile")) && !bf_section_has(build, "args") &&
           !bf_section_has(build, "dockerfile_inline") && !bf_section_has(build, "target");
}

static void read_build(struct bf_compose_reader *reader, const struct bf_section *service,
                       bool is_main, struct bf_image *image)
{
    const char *written = bf_node_text(service->map, "build");
    struct bf_section build = bf_section_child(service, written != NULL ? "" : "build");
    bf_compose_check_keys(&build, KEYS("context", "dockerfile", "dockerfile_inline", "target",
                                       "args", "labels", "tags", "cache_from", "cache_to"));
    if (written == NULL)
        written = bf_section_text(&build, "context");
    int line = bf_section_has(&build, "context") ? bf_section_line(&build, "context")
                                                 : bf_section_line(service, "build");
    BF_FREE char *context = read_context(reader, written != NULL ? written : ".", line);
    BF_BUFFER text = {0};
    if (context == NULL || (is_main && restates_default(reader, &build, context)) ||
        read_dockerfile(reader, &build, context, line, &text) < 0)
        return;
    BF_DOCKERFILE dockerfile = {0};
    bf_dockerfile_read(bf_buffer_text(&text), &dockerfile);
    set_arguments(reader, &build, &dockerfile);
    const char *target = bf_section_text(&build, "target");
    if (dockerfile.first_base == NULL)
        bf_section_fault(service, "build", "has a Dockerfile with no FROM line; add one");
    else if (target != NULL && !bf_dockerfile_end_at(&dockerfile, target))
        bf_section_fault(&build, "target", "names no stage; add `AS %s` to a FROM line", target);
    image->context = BF_TAKE(context);
    image->dockerfile = bf_strdup(dockerfile.text);
}

void bf_compose_read_image(struct bf_compose_reader *reader, const struct bf_section *service,
                           struct bf_sidecar *out)
{
    bool is_main = bf_same(out->name, BF_MAIN_SERVICE);
    const char *name = bf_section_text(service, "image");
    if (name != NULL && !bf_is_image_name(name))
        bf_section_fault(service, "image", "is not a valid image name; write one such as redis:7");
    else if (bf_section_has(service, "build"))
        read_build(reader, service, is_main, &out->image);
    else if (name == NULL && !is_main)
        bf_section_fault(service, "image", "is missing, and so is build; add one of them");
    else if (!is_main || !bf_same_image(name, BF_COMPOSE_MAIN_IMAGE))
        out->image.name = bf_strdup(name);
}

/* Beside `build`, `image` is what the result is called, and so how other services can use it. */
static const struct bf_sidecar *find_builder(const struct bf_compose *compose,
                                             const struct bf_section *services, const char *name)
{
    if (bf_same_image(name, BF_COMPOSE_MAIN_IMAGE))
        return &compose->main;
    for (size_t i = 0; i <= compose->sidecar_count; i++) {
        const struct bf_sidecar *service = bf_compose_service(compose, i);
        const struct bf_node *map = bf_node_get(services->map, service->name);
        if (bf_node_get(map, "build") != NULL && bf_same_image(bf_node_text(map, "image"), name))
            return service;
    }
    return NULL;
}

void bf_compose_share_images(struct bf_compose_reader *reader, const struct bf_section *services)
{
    for (size_t i = 0; i <= reader->out->sidecar_count; i++) {
        struct bf_image *image = &bf_compose_service(reader->out, i)->image;
        const struct bf_sidecar *builder =
            image->name != NULL ? find_builder(reader->out, services, image->name) : NULL;
        if (builder == NULL)
            continue;
        bf_replace(&image->name, NULL);
        if (builder == &reader->out->main)
            continue;
        image->context = bf_strdup(builder->image.context);
        image->dockerfile = bf_strdup(builder->image.dockerfile);
    }
}
