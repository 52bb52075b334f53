/* Clients' commands, and their journal: a line of JSON for each, written before it starts, and a
 * transcript beside it. So a key that is sent again finds its command, also after a restart. */
#include "worker/live/live.h"
#include "worker/live/stream.h"

#include "base/files.h"
#include "base/hash.h"
#include "base/text.h"
#include "base/units.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <uthash.h>
#include <utlist.h>

enum { MAX_RUNNING = 128, MAX_KEY_BYTES = 200, MAX_EXECS = 200000, MAX_SHOWN_WORD = 4096 };
#define MAX_KEPT_BYTES BF_GIB /* of transcripts; past it the oldest lose their output */

struct key {
    char *text;
    int64_t id;
    struct bf_digest fingerprint;
    char *input_sha256; /* NULL if its sender did not say */
    UT_hash_handle hh;
};

struct exec {
    struct bf_execs *execs;
    int64_t id;
    struct bf_launch *launch;
    bool is_stored;
    int64_t oom_kills;     /* the box's, when it started */
    struct key *unwritten; /* its key, until the journal has that */
    struct exec *prev, *next;
};

struct bf_execs {
    struct bf_live *live;
    size_t count;
    struct key *keys;
    struct exec *running;
    size_t running_count;
    int64_t oom_kills;               /* the box's, when a command was last killed */
    struct bf_strings out_of_memory; /* the transcripts of the commands that ended so */
    _Atomic int64_t kept_bytes;
    _Atomic int64_t last_ended;
    int64_t first_kept; /* the disk queue's: the id from which outputs are kept */
};

/* Returns its key, if it has one. */
static struct key *remember(struct bf_execs *execs, const cJSON *line)
{
    const struct bf_live_setup *parts = &execs->live->parts;
    int64_t id = bf_json_integer(line, "id", 0);
    execs->count++;
    parts->tell(parts->owner, (struct bf_attempt_event){.kind = BF_ON_USE, .number = id});
    const char *text = bf_json_text(line, "key");
    const char *fingerprint = bf_json_text(line, "fingerprint");
    if (text == NULL || fingerprint == NULL)
        return NULL;
    struct key *key = BF_NEW(struct key);
    key->text = bf_strdup(text);
    key->id = id;
    key->input_sha256 = bf_strdup(bf_json_text(line, "input_sha256"));
    snprintf(key->fingerprint.hex, sizeof key->fingerprint.hex, "%s", fingerprint);
    HASH_ADD_KEYPTR(hh, execs->keys, key->text, strlen(key->text), key);
    return key;
}

static void forget(struct bf_execs *execs, struct key *key)
{
    HASH_DEL(execs->keys, key);
    free(key->text);
    free(key->input_sha256);
    free(key);
}

int bf_live_restore(struct bf_live *live, struct bf_err *err)
{
    BF_FREE char *path = bf_path_join(live->parts.box->folder, BF_JOURNAL_FILE);
    BF_FILE *file = fopen(path, "re");
    if (file == NULL)
        return errno == ENOENT ? 0 : bf_fail(err, errno, "open %s", path);
    BF_FREE char *text = NULL;
    size_t room = 0;
    for (ssize_t length; (length = getline(&text, &room, file)) > 0;) {
        struct bf_err torn; /* such a line's command never started */
        BF_JSON *line = bf_json_parse(text, (size_t)length, &torn);
        if (line == NULL)
            continue;
        remember(live->execs, line);
        BF_FREE char *transcript =
            bf_box_transcript(live->parts.box, "exec", bf_json_integer(line, "id", 0));
        struct stat status;
        live->execs->kept_bytes += stat(transcript, &status) == 0 ? status.st_size : 0;
    }
    return 0;
}

static struct bf_digest fingerprint_of(const struct bf_stream_request *request)
{
    struct bf_stream_request command = *request;
    command.input_sha256 = NULL;
    BF_FREE char *text = bf_record_print(&bf_stream_request_shape, &command);
    return bf_sha256(text, strlen(text));
}

static bool has_other_input(const struct key *known, const struct bf_stream_request *request)
{
    return known->input_sha256 != NULL && request->input_sha256 != NULL &&
           !bf_same(known->input_sha256, request->input_sha256);
}

/* Its variables stay out, since they may be secrets. */
static cJSON *line_for(const struct bf_stream_request *request, int64_t id)
{
    cJSON *line = cJSON_CreateObject();
    bf_json_set_number(line, "id", (double)id);
    bf_json_set_text(line, "key", request->key);
    bf_json_set_text(line, "fingerprint",
                     request->key != NULL ? fingerprint_of(request).hex : NULL);
    bf_json_set_text(line, "input_sha256", request->key != NULL ? request->input_sha256 : NULL);
    cJSON *command = bf_json_set(line, "command", cJSON_CreateArray());
    for (size_t i = 0; i < request->command.count; i++) {
        const char *word = request->command.items[i];
        BF_FREE char *shown = bf_text_utf8(word, strnlen(word, MAX_SHOWN_WORD));
        cJSON_AddItemToArray(command, cJSON_CreateString(shown));
    }
    bf_json_set_text(line, "dir", request->dir);
    bf_json_set_text(line, "user", request->user);
    bf_json_set_text(line, "started_at", bf_show_time(bf_wall_ms()).text);
    return line;
}

/* Leaves a finished command's transcript with its end alone. */
static void drop_output(struct bf_execs *execs, int64_t id)
{
    BF_FREE char *path = bf_box_transcript(execs->live->parts.box, "exec", id);
    BF_TRANSCRIPT old;
    if (!bf_transcript_open(&old, path, false))
        return;
    char room[BF_FRAME_CHUNK];
    struct bf_frame last;
    int64_t bytes = bf_transcript_skip_output(&old);
    if (bytes == 0 || !bf_transcript_next(&old, room, &last))
        return;
    BF_BUFFER fields = {0};
    BF_BUFFER frame = {0};
    bf_link_add(&fields, "detail", "the command's output is no longer kept");
    bf_buffer_add(&fields, last.data, last.length);
    bf_stream_add_frame(&frame, last.type, fields.data, fields.length);
    BF_FREE char *next = bf_format("%s.next", path);
    struct bf_err ignored;
    if (bf_file_write(next, frame.data, frame.length, 0600, &ignored) == 0 &&
        rename(next, path) == 0)
        execs->kept_bytes -= old.offset;
}

static void drop_oldest_outputs(void *context)
{
    struct bf_execs *execs = context;
    while (execs->kept_bytes > MAX_KEPT_BYTES && execs->first_kept < execs->last_ended)
        drop_output(execs, execs->first_kept++);
}

static void exec_free(struct exec *exec)
{
    DL_DELETE(exec->execs->running, exec);
    exec->execs->running_count--;
    bf_launch_free(exec->launch);
    free(exec);
}

static void on_wants_input(void *owner)
{
    struct exec *exec = owner;
    exec->unwritten = NULL;
    struct bf_stream *stream;
    DL_FOREACH(exec->execs->live->streams, stream)
        if (stream->launch == exec->launch && stream->feeds)
            bf_stream_ask_for_input(stream);
}

static void on_output(void *owner, const struct bf_frame *frame)
{
    struct exec *exec = owner;
    struct bf_stream *stream;
    DL_FOREACH(exec->execs->live->streams, stream)
        if (stream->launch == exec->launch)
            bf_stream_pass_output(stream, frame);
}

/* The init sees only a SIGKILL, so the transcript does not say why. */
static void note_oom_kill(const struct exec *exec, struct bf_stream_end *end)
{
    struct bf_execs *execs = exec->execs;
    const struct bf_live_setup *parts = &execs->live->parts;
    if (end->end != BF_END_EXITED || end->exit_code != 128 + SIGKILL)
        return;
    execs->oom_kills = parts->count_oom_kills(parts->owner);
    if (execs->oom_kills <= exec->oom_kills)
        return;
    end->end = BF_END_OOM;
    BF_FREE char *path = bf_box_transcript(parts->box, "exec", exec->id);
    bf_strings_add(&execs->out_of_memory, path);
}

bool bf_exec_ran_out_of_memory(const struct bf_stream *stream)
{
    return bf_strings_has(&stream->live->execs->out_of_memory, stream->transcript_path);
}

static void on_ended(void *owner, const struct bf_stream_end *seen, const struct bf_err *failure)
{
    struct exec *exec = owner;
    struct bf_execs *execs = exec->execs;
    struct bf_stream_end end = *seen;
    note_oom_kill(exec, &end);
    struct bf_stream *stream, *next;
    DL_FOREACH_SAFE(execs->live->streams, stream, next) {
        if (stream->launch != exec->launch)
            continue;
        bool is_caught_up = bf_stream_is_caught_up(stream);
        stream->launch = NULL;
        if (failure != NULL)
            bf_stream_fail(stream, BF_STREAM_FAILED, "%s", failure->msg);
        else if (is_caught_up || end.end == BF_END_CANNOT_START)
            bf_stream_end_exec(stream, &end);
        else
            bf_stream_follow(stream);
    }
    if (exec->unwritten != NULL)
        forget(execs, exec->unwritten);
    execs->kept_bytes += exec->is_stored ? bf_launch_offset(exec->launch) : 0;
    execs->last_ended = exec->id;
    if (execs->kept_bytes > MAX_KEPT_BYTES)
        bf_queue_add(&execs->live->parts.box->disk, drop_oldest_outputs, NULL, execs);
    exec_free(exec);
}

/* The step whose user and variables a client's commands have. */
static const struct bf_step *model_step(const struct bf_attempt *attempt)
{
    static const struct bf_step none;
    const struct bf_template *template = attempt->template;
    size_t wait = bf_attempt_latest_wait(attempt);
    return wait > 0 && wait < template->step_count ? &template->steps[wait - 1] : &none;
}

bool bf_execs_need_secrets(const struct bf_attempt *attempt)
{
    return cJSON_GetArraySize(attempt->template->secret_env) > 0 ||
           cJSON_GetArraySize(model_step(attempt)->secret_env) > 0;
}

static int add_fields(const struct bf_live_setup *parts, const struct bf_stream_request *request,
                      struct bf_buffer *fields, struct bf_err *err)
{
    const struct bf_step *model = model_step(parts->attempt);
    BF_JSON *env = cJSON_CreateObject();
    bf_json_merge(env, model->env);
    bf_json_merge(env, request->env);
    struct bf_step step = {
        .argv = request->command,
        .user = request->user != NULL ? request->user : model->user,
        .dir = request->dir,
        .env = env,
        .secret_env = model->secret_env,
        .timeout_seconds = request->timeout_seconds,
        .terminal = request->terminal,
        .keep_processes = true,
        .distrusted = model->distrusted,
    };
    int flags = BF_RUN_ALONE | BF_RUN_STRICT | (request->input ? BF_RUN_INPUT : 0) |
                (request->key == NULL ? BF_RUN_BOUND : 0);
    bf_link_add_number(fields, "rows", request->rows);
    bf_link_add_number(fields, "columns", request->columns);
    return bf_run_fields(parts->box, &step, flags, fields, err);
}

static int start(struct bf_stream *stream, int64_t id, bool is_new, struct bf_err *err)
{
    static const struct bf_launch_events events = {on_wants_input, on_output, on_ended};
    struct bf_execs *execs = stream->live->execs;
    struct bf_box *box = stream->live->parts.box;
    BF_BUFFER fields = {0};
    if (add_fields(&stream->live->parts, &stream->request, &fields, err) < 0)
        return -1;
    BF_JSON *line = is_new ? line_for(&stream->request, id) : NULL;
    BF_FREE char *text = is_new ? bf_json_print(line) : NULL;
    struct exec *exec = BF_NEW(struct exec);
    *exec = (struct exec){
        .execs = execs,
        .id = id,
        .is_stored = stream->transcript_path != NULL,
        .oom_kills = MAX(execs->oom_kills, stream->live->parts.attempt->use.last.oom_kills),
        .unwritten = is_new ? remember(execs, line) : NULL};
    struct bf_launch_setup setup = {box, id, &fields, stream->transcript_path, text, &events, exec};
    stream->launch = exec->launch = bf_launch_start(&setup);
    DL_APPEND(execs->running, exec);
    execs->running_count++;
    return 0;
}

/* If the command is running, the stream takes over its input. */
static bool rejoin(struct bf_stream *stream, int64_t id)
{
    struct exec *exec;
    DL_SEARCH_SCALAR(stream->live->execs->running, exec, id, id);
    if (exec == NULL)
        return false;
    struct bf_stream *other;
    DL_FOREACH(stream->live->streams, other) {
        if (other->launch == exec->launch) {
            other->feeds = false;
            bf_channel_pause(other->channel, false);
        }
    }
    stream->launch = exec->launch;
    if (!stream->request.input || !bf_launch_rewind_input(exec->launch))
        bf_stream_ask_for_input(stream);
    return true;
}

/* Returns false if it has refused the stream. */
static bool admit(struct bf_stream *stream, const struct key *known)
{
    const struct bf_stream_request *request = &stream->request;
    const struct bf_execs *execs = stream->live->execs;
    if (request->command.count == 0)
        bf_stream_fail(stream, BF_STREAM_BAD_REQUEST, "there is no command to run");
    else if (request->key != NULL && (request->terminal || strlen(request->key) > MAX_KEY_BYTES))
        bf_stream_fail(stream, BF_STREAM_BAD_REQUEST,
                       "an idempotency key has at most %d bytes, and cannot be used for a command "
                       "on a terminal",
                       MAX_KEY_BYTES);
    else if (known != NULL && !bf_same(known->fingerprint.hex, fingerprint_of(request).hex))
        bf_stream_fail(stream, BF_STREAM_KEY_REUSED,
                       "that idempotency key was already used for another command");
    else if (known != NULL && has_other_input(known, request))
        bf_stream_fail(stream, BF_STREAM_KEY_REUSED,
                       "that idempotency key was already used with different input");
    else if (known == NULL && stream->live->parts.attempt->checkpoint.paused)
        bf_stream_fail(stream, BF_STREAM_PAUSED, "the box is paused; resume it first");
    else if (known == NULL && (execs->running_count >= MAX_RUNNING || execs->count >= MAX_EXECS))
        bf_stream_fail(stream, BF_STREAM_TOO_LARGE,
                       "a box runs at most %d commands at once, and %d in all", MAX_RUNNING,
                       MAX_EXECS);
    else
        return true;
    return false;
}

void bf_exec_begin(struct bf_stream *stream)
{
    const struct bf_live_setup *parts = &stream->live->parts;
    struct key *known = NULL;
    if (stream->request.key != NULL)
        HASH_FIND_STR(stream->live->execs->keys, stream->request.key, known);
    if (!admit(stream, known))
        return;
    int64_t id = known != NULL ? known->id : parts->attempt->checkpoint.last_command + 1;
    if (!stream->request.terminal)
        stream->transcript_path = bf_box_transcript(parts->box, "exec", id);
    stream->feeds = true;
    stream->binds = stream->request.key == NULL;
    bf_stream_listen(stream);
    bf_channel_pause(stream->channel, true);
    struct bf_err err;
    if (!rejoin(stream, id) && start(stream, id, known == NULL, &err) < 0)
        bf_stream_fail(stream, BF_STREAM_FAILED, "%s", err.msg);
    else if (known != NULL)
        bf_stream_follow(stream);
}

struct bf_execs *bf_execs_new(struct bf_live *live)
{
    struct bf_execs *execs = BF_NEW(struct bf_execs);
    execs->live = live;
    return execs;
}

void bf_execs_stop(struct bf_execs *execs)
{
    while (execs->running != NULL)
        exec_free(execs->running);
}

void bf_execs_free(struct bf_execs *execs)
{
    while (execs->keys != NULL)
        forget(execs, execs->keys);
    bf_strings_free(&execs->out_of_memory);
    free(execs);
}
