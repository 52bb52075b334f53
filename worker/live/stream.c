#include "worker/live/stream.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <utlist.h>

static void release(struct bf_stream *stream)
{
    bf_transcript_close(&stream->transcript);
    bf_buffer_free(&stream->frames);
    free(stream->transcript_path);
    free(stream);
}

void bf_stream_free(struct bf_stream *stream)
{
    struct bf_live *live = stream->live;
    DL_DELETE(live->streams, stream);
    live->streams_reported = SIZE_MAX; /* even a stream that came and went starts the time anew */
    bf_timer_start(live->wake, 0);
    if (stream->launch != NULL && stream->transcript_path == NULL)
        bf_launch_pause_output(stream->launch, false); /* its end comes after its output */
    if (stream->launch != NULL && stream->binds)
        bf_launch_kill(stream->launch, BF_END_INTERRUPTED);
    bf_drop_fd(&stream->fd);
    bf_channel_finish(stream->channel);
    bf_file_task_cancel(stream->task);
    bf_patching_free(stream->patching);
    bf_blanker_drop(&stream->blanker);
    bf_buffer_free(&stream->unsent);
    bf_record_free(&bf_stream_request_shape, &stream->request);
    stream->freed = true;
    if (!stream->reading)
        release(stream);
}

static void send_json(struct bf_stream *stream, int type, const cJSON *json)
{
    BF_FREE char *text = bf_json_print(json);
    bf_stream_listen(stream);
    bf_channel_send(stream->channel, type, text, strlen(text));
}

static void send_end(struct bf_stream *stream, const struct bf_stream_end *end)
{
    BF_JSON *json = bf_record_json(&bf_stream_end_shape, end);
    send_json(stream, BF_FRAME_END, json);
    stream->ended = true;
}

void bf_stream_send_step_end(struct bf_stream *stream, const struct bf_step_result *step)
{
    send_end(stream, &(struct bf_stream_end){.end = step->end,
                                             .exit_code = step->exit_code,
                                             .seconds = step->seconds,
                                             .detail = step->detail});
}

void bf_stream_end(struct bf_stream *stream, const struct bf_stream_end *end)
{
    send_end(stream, end != NULL ? end : &(struct bf_stream_end){0});
    bf_stream_free(stream);
}

void bf_stream_fail(struct bf_stream *stream, enum bf_stream_error error, const char *fmt, ...)
{
    va_list args;
    va_start(args, fmt);
    BF_FREE char *message = bf_vformat(fmt, args);
    va_end(args);
    BF_JSON *json = cJSON_CreateObject();
    bf_json_set_text(json, "error", bf_stream_error_names[error]);
    bf_json_set_text(json, "message", message);
    send_json(stream, BF_FRAME_ERROR, json);
    bf_stream_free(stream);
}

void bf_stream_end_exec(struct bf_stream *stream, const struct bf_stream_end *end)
{
    if (end->end == BF_END_CANNOT_START)
        bf_stream_fail(stream, BF_STREAM_NO_PROGRAM, "%s", end->detail != NULL ? end->detail : "");
    else
        bf_stream_end(stream, end);
}

/* A log reads the same now as once it is stored. A NULL frame is its end. */
static void send_blanked(struct bf_stream *stream, const struct bf_frame *frame)
{
    BF_BUFFER blanked = {0};
    if (frame != NULL)
        bf_buffer_add(&stream->unsent, frame->data, frame->length);
    bf_blanker_pass(stream->blanker, &stream->unsent, frame == NULL, &blanked);
    if (blanked.length > 0)
        bf_channel_send(stream->channel, BF_FRAME_STDOUT, blanked.data, blanked.length);
}

/* A step's end is the result's, which knows of an out-of-memory kill, not the transcript's. */
static const struct bf_step_result *logged_step(const struct bf_stream *stream)
{
    return bf_result_step(&stream->live->parts.attempt->checkpoint.result, stream->request.step);
}

static void end_log(struct bf_stream *stream)
{
    const struct bf_step_result *step = logged_step(stream);
    if (step == NULL) {
        bf_stream_fail(stream, BF_STREAM_NO_FILE, "the step %s did not run", stream->request.step);
        return;
    }
    if (stream->blanker != NULL)
        send_blanked(stream, NULL);
    bf_stream_send_step_end(stream, step);
    bf_stream_free(stream);
}

static void read_frames(void *context)
{
    struct bf_stream *stream = context;
    if (stream->transcript.fd < 0)
        stream->transcript.fd = open(stream->transcript_path, O_RDONLY | O_CLOEXEC);
    char room[BF_FRAME_CHUNK];
    struct bf_frame frame;
    while (stream->frames.length < BF_CHANNEL_FULL &&
           bf_transcript_next(&stream->transcript, room, &frame))
        bf_stream_add_frame(&stream->frames, frame.type, frame.data, frame.length);
}

static void send_frames(void *context)
{
    struct bf_stream *stream = context;
    stream->reading = false;
    if (stream->freed) {
        release(stream);
        return;
    }
    BF_BUFFER frames = stream->frames;
    stream->frames = (struct bf_buffer){0};
    struct bf_frame frame = {0};
    for (size_t at = 0; at < frames.length && frame.type != BF_LINK_EXIT;) {
        at += (size_t)bf_frame_parse(frames.data + at, frames.length - at, &frame);
        if (frame.type != BF_LINK_EXIT && stream->blanker != NULL)
            send_blanked(stream, &frame);
        else if (frame.type != BF_LINK_EXIT)
            bf_channel_send(stream->channel, frame.type, frame.data, frame.length);
    }
    bool is_log = stream->request.kind == BF_STREAM_LOG;
    if (frame.type == BF_LINK_EXIT && !is_log) {
        struct bf_stream_end end;
        bf_exit_read(&frame, &end);
        if (bf_exec_ran_out_of_memory(stream))
            end.end = BF_END_OOM;
        bf_stream_end_exec(stream, &end);
        free(end.detail);
    } else if (frames.length >= BF_CHANNEL_FULL || (stream->read_again && !stream->was_complete)) {
        bf_stream_follow(stream);
    } else if (stream->was_complete && is_log) {
        end_log(stream);
    } else if (stream->was_complete) {
        bf_stream_fail(stream, BF_STREAM_FAILED, "the command's output was lost");
    }
}

void bf_stream_follow(struct bf_stream *stream)
{
    const struct bf_live_setup *parts = &stream->live->parts;
    stream->read_again = stream->reading;
    if (stream->reading || bf_channel_backlog(stream->channel) >= BF_CHANNEL_FULL)
        return;
    stream->reading = true;
    stream->was_complete = stream->request.kind == BF_STREAM_LOG
                               ? logged_step(stream) != NULL || parts->attempt->checkpoint.finished
                               : stream->launch == NULL;
    bf_queue_add(&parts->box->disk, read_frames, send_frames, stream);
}

bool bf_stream_is_caught_up(const struct bf_stream *stream)
{
    return stream->transcript_path == NULL ||
           (!stream->reading && stream->transcript.offset == bf_launch_offset(stream->launch));
}

/* Output that is not stored waits in the box for a slow client, and the rest in the transcript. */
void bf_stream_pass_output(struct bf_stream *stream, const struct bf_frame *frame)
{
    bool is_stored = stream->transcript_path != NULL;
    if (!bf_stream_is_caught_up(stream) ||
        (is_stored && bf_channel_backlog(stream->channel) >= BF_CHANNEL_FULL)) {
        bf_stream_follow(stream);
        return;
    }
    bf_channel_send(stream->channel, frame->type, frame->data, frame->length);
    stream->transcript.offset += BF_FRAME_HEADER + (int64_t)frame->length;
    if (!is_stored && bf_channel_backlog(stream->channel) >= BF_CHANNEL_FULL)
        bf_launch_pause_output(stream->launch, true);
}

void bf_stream_ask_for_input(struct bf_stream *stream)
{
    bf_channel_pause(stream->channel, false);
    if (stream->request.kind == BF_STREAM_ATTACH || stream->request.input)
        bf_channel_send(stream->channel, BF_FRAME_TAKEN, NULL, 0);
}

static void on_frame(void *owner, const struct bf_frame *frame)
{
    struct bf_stream *stream = owner;
    if (stream->launch == NULL || !stream->feeds)
        return;
    size_t backlog = bf_launch_feed(stream->launch, frame);
    if (backlog >= BF_CHANNEL_FULL)
        bf_channel_pause(stream->channel, true);
    else if (backlog == 0 && frame->type == BF_FRAME_STDIN)
        bf_stream_ask_for_input(stream);
}

static void on_drained(void *owner)
{
    struct bf_stream *stream = owner;
    if (stream->transcript_path != NULL)
        bf_stream_follow(stream);
    else if (stream->launch != NULL)
        bf_launch_pause_output(stream->launch, false);
}

static void on_closed(void *owner)
{
    struct bf_stream *stream = owner;
    const struct bf_live_setup *parts = &stream->live->parts;
    bool was_attached = stream->request.kind == BF_STREAM_ATTACH;
    bf_stream_free(stream);
    if (was_attached)
        parts->tell(parts->owner, (struct bf_attempt_event){.kind = BF_ON_ATTACH, .flag = false});
}

void bf_stream_listen(struct bf_stream *stream)
{
    static const struct bf_channel_events events = {on_frame, on_drained, on_closed};
    if (stream->channel != NULL)
        return;
    stream->channel = bf_channel_new(stream->live->parts.box->loop, &events, stream);
    if (stream->fd >= 0)
        bf_channel_start(stream->channel, stream->fd);
    stream->fd = -1;
}
