#include "worker/steps/state.h"

#include "base/embedded.h"
#include "base/files.h"
#include "base/hash.h"
#include "worker/steps/streams.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define MAX_PROGRESS_BYTES (64 * BF_MIB)

extern const struct bf_embedded bf_init_program[];

static const struct bf_field progress_fields[] = {
    BF_FIELD(bf_progress, format, BF_INTEGER),
    BF_FIELD(bf_progress, token, BF_TEXT),
    BF_FIELD(bf_progress, boot, BF_INTEGER),
    BF_FIELD(bf_progress, last_command, BF_INTEGER),
    BF_FIELD(bf_progress, entrypoint_started, BF_FLAG),
    BF_FIELD(bf_progress, step, BF_INTEGER),
    BF_FIELD(bf_progress, step_begun, BF_FLAG),
    BF_FIELD(bf_progress, command, BF_INTEGER),
    BF_FIELD(bf_progress, failures, BF_INTEGER),
    BF_FIELD_OF(bf_progress, ending, BF_CHOICE, bf_step_end_names),
    BF_FIELD(bf_progress, paused, BF_FLAG),
    BF_FIELD(bf_progress, finished, BF_FLAG),
    BF_FIELD_OF(bf_progress, result, BF_RECORD, &bf_result_shape),
};
static const struct bf_shape progress_shape = BF_SHAPE(bf_progress, progress_fields);

char *bf_steps_install_init(const char *folder, struct bf_err *err)
{
    const struct bf_embedded *init = bf_init_program;
    BF_FREE char *path = bf_format("%s/init-%.16s", folder, bf_sha256(init->data, init->size).hex);
    if (!bf_is_file(path) && (bf_make_folders(folder, 0700, err) < 0 ||
                              bf_file_replace(path, init->data, init->size, 0755, err) < 0))
        return NULL;
    chmod(path, 0755); /* whatever the umask */
    return BF_TAKE(path);
}

int bf_steps_save(struct bf_steps *steps, struct bf_err *err)
{
    BF_FREE char *text = bf_record_print(&progress_shape, &steps->progress);
    BF_FREE char *path = bf_path_join(steps->folder, "progress.json");
    BF_FREE char *next = bf_format("%s.next", path);
    if (bf_file_write(next, text, strlen(text), 0600, err) < 0)
        return -1;
    return rename(next, path) < 0 ? bf_fail(err, errno, "replace %s", path) : 0;
}

static int load_progress(struct bf_steps *steps, struct bf_err *err)
{
    struct bf_progress *progress = &steps->progress;
    BF_FREE char *path = bf_path_join(steps->folder, "progress.json");
    if (!bf_is_file(path)) {
        progress->format = BF_PROGRESS_FORMAT;
        progress->token = bf_strdup(bf_random_hex(BF_LINK_TOKEN_LENGTH).hex);
        return bf_steps_save(steps, err);
    }
    BF_BUFFER text = {0};
    if (bf_file_read(path, MAX_PROGRESS_BYTES, &text, err) < 0 ||
        bf_record_parse(&progress_shape, bf_buffer_text(&text), progress, err) < 0)
        return bf_wrap(err, "%s", path);
    if (progress->format != BF_PROGRESS_FORMAT || progress->token == NULL ||
        strlen(progress->token) != BF_LINK_TOKEN_LENGTH)
        return bf_fail(err, BF_ECONFLICT, "%s is from another version of boxfleet", path);
    return 0;
}

char *bf_steps_file(const struct bf_steps *steps, const char *kind, int64_t number)
{
    return bf_format("%s/%s-%" PRId64, steps->folder, kind, number);
}

char *bf_steps_box_path(const struct bf_steps *steps, const char *path)
{
    if (path != NULL && *path == '/')
        return bf_strdup(path);
    const char *image = bf_json_text(steps->setup.image_config, "WorkingDir");
    const char *own = steps->setup.template->dir;
    const char *const parts[] = {own != NULL && *own == '/' ? NULL : image, own, path};
    BF_STRINGS names = {0};
    for (size_t i = 0; i < BF_COUNT(parts); i++)
        if (parts[i] != NULL)
            bf_strings_split(&names, parts[i], "/");
    BF_FREE char *joined = bf_strings_join(&names, "/");
    return bf_format("/%s", joined);
}

void bf_steps_send_state(struct bf_steps *steps)
{
    BF_BUFFER fields = {0};
    bf_link_add_number(&fields, "stopped", steps->clock_stopped);
    bf_link_add_number(&fields, "frozen", steps->frozen || steps->progress.paused);
    bf_link_add_number(&fields, "relay", steps->relaying);
    bf_switchboard_order(steps->board, BF_LINK_STATE, &fields);
}

static void on_linked(void *owner, int64_t boot)
{
    struct bf_steps *steps = owner;
    steps->progress.boot = boot;
    bf_steps_send_state(steps);
    bf_streams_wake(steps);
    bf_sequence_linked(steps);
}

static void on_lost(void *owner)
{
    struct bf_steps *steps = owner;
    steps->setup.hooks->link_lost(steps->setup.context);
}

static void on_relay(void *owner, int64_t port, int fd)
{
    struct bf_steps *steps = owner;
    const struct bf_template *template = steps->setup.template;
    for (size_t i = 0; i < template->route_count; i++) {
        if (template->routes[i].port == port) {
            steps->setup.hooks->relay(steps->setup.context, &template->routes[i], fd);
            return;
        }
    }
    close(fd);
}

static void on_silent(void *owner)
{
    bf_steps_abort(owner, BF_END_WRECKED, "the box's init stopped answering");
}

static void on_unusable(void *owner, const char *why)
{
    bf_sequence_fault(owner, BF_FAULT_ENGINE, why);
}

static int listen_for_init(struct bf_steps *steps, struct bf_err *err)
{
    static const struct bf_switchboard_events events = {on_linked, on_lost, on_relay, on_silent,
                                                        on_unusable};
    BF_BUFFER control = {0};
    bf_control_fields(steps, &control);
    struct bf_switchboard_setup setup = {
        .loop = steps->setup.loop,
        .folder = steps->link_folder,
        .token = steps->progress.token,
        .boot = steps->progress.boot,
        .control = &control,
        .events = &events,
        .owner = steps,
    };
    steps->board = bf_switchboard_new(&setup, err);
    return steps->board != NULL ? 0 : -1;
}

struct bf_steps *bf_steps_open(const struct bf_steps_setup *setup, struct bf_err *err)
{
    struct bf_steps *steps = BF_NEW(struct bf_steps);
    steps->setup = *setup;
    steps->folder = bf_strdup(setup->folder);
    steps->link_folder = bf_path_join(setup->folder, "link");
    bf_record_init(&progress_shape, &steps->progress);
    if (bf_make_folders(steps->link_folder, 0700, err) < 0 || load_progress(steps, err) < 0 ||
        listen_for_init(steps, err) < 0 || bf_streams_open(steps, err) < 0) {
        bf_steps_close(steps);
        return NULL;
    }
    steps->variable = bf_format(BF_LINK_VARIABLE "=%s", steps->progress.token);
    bf_sequence_open(steps);
    return steps;
}

void bf_steps_close(struct bf_steps *steps)
{
    if (steps == NULL)
        return;
    bf_streams_close(steps);
    bf_sequence_close(steps);
    bf_switchboard_free(steps->board);
    bf_record_free(&progress_shape, &steps->progress);
    free(steps->folder);
    free(steps->link_folder);
    free(steps->variable);
    free(steps);
}

struct bf_steps_container bf_steps_container(const struct bf_steps *steps)
{
    return (struct bf_steps_container){steps->link_folder, steps->variable};
}

bool bf_steps_linked(const struct bf_steps *steps)
{
    return bf_switchboard_linked(steps->board);
}

void bf_steps_stop_clock(struct bf_steps *steps, bool stopped)
{
    steps->clock_stopped = stopped;
    bf_steps_send_state(steps);
}

void bf_steps_freeze(struct bf_steps *steps, bool frozen)
{
    steps->frozen = frozen;
    bf_steps_send_state(steps);
}
