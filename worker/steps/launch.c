#include "worker/steps/launch.h"

#include "base/units.h"
#include "worker/steps/channel.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    KILL_AGAIN_MS = 500,               /* an order may overtake the RUN that it is about */
    OVERSHOOT_BYTES = 8 * 1024 * 1024, /* what is on its way when a flood is killed */
};

struct bf_launch {
    uv_loop_t *loop;
    struct bf_switchboard *board;
    int64_t id;
    struct bf_buffer fields;
    const struct bf_launch_events *events;
    void *owner;
    struct bf_dial dial;
    struct bf_channel *channel;
    struct bf_transcript transcript; /* with no file, only its offset counts */
    int64_t acknowledged;
    struct bf_timer *timer;
    const char *kill_as;
    bool ended;
    struct bf_stream_end end;
    struct bf_err failure;
};

static void order(struct bf_launch *launch, int type, struct bf_buffer *fields)
{
    bf_link_add_number(fields, "id", launch->id);
    bf_switchboard_order(launch->board, type, fields);
}

static void acknowledge(struct bf_launch *launch)
{
    BF_BUFFER fields = {0};
    launch->acknowledged = launch->transcript.offset;
    bf_link_add_number(&fields, "offset", launch->acknowledged);
    order(launch, BF_LINK_ACK, &fields);
}

static void send_kill(struct bf_launch *launch)
{
    BF_BUFFER fields = {0};
    bf_link_add(&fields, "end", launch->kill_as);
    order(launch, BF_LINK_KILL, &fields);
}

static void hang_up(struct bf_launch *launch)
{
    bf_switchboard_cancel(launch->board, &launch->dial);
    bf_channel_free(BF_TAKE(launch->channel));
}

static void end_soon(struct bf_launch *launch)
{
    hang_up(launch);
    launch->ended = true;
    bf_timer_stop(launch->timer);
    bf_timer_start(launch->timer, 0);
}

static void give_up(struct bf_launch *launch, enum bf_step_end end, const char *detail)
{
    bf_launch_kill(launch, end);
    launch->end = (struct bf_stream_end){.end = end, .exit_code = 127, .detail = bf_strdup(detail)};
    end_soon(launch);
}

static void fail_on_host(struct bf_launch *launch)
{
    bf_err_set(&launch->failure, errno, "store a command's output");
    give_up(launch, BF_END_INTERRUPTED, launch->failure.msg);
}

static void on_timer(void *context)
{
    struct bf_launch *launch = context;
    if (launch->ended)
        launch->events->ended(launch->owner, &launch->end,
                              launch->failure.code != 0 ? &launch->failure : NULL);
    else
        send_kill(launch);
}

static bool is_sound(const struct bf_launch *launch, const struct bf_frame *frame)
{
    bool known = frame->type == BF_FRAME_STDOUT || frame->type == BF_FRAME_STDERR ||
                 frame->type == BF_LINK_EXIT;
    return known && frame->length <= BF_FRAME_CHUNK &&
           (launch->transcript.fd < 0 ||
            launch->transcript.offset < BF_EXEC_OUTPUT_LIMIT + OVERSHOOT_BYTES);
}

static void on_frame(void *owner, const struct bf_frame *frame)
{
    struct bf_launch *launch = owner;
    if (!is_sound(launch, frame)) {
        give_up(launch, BF_END_WRECKED, "the box's init broke the rules of its link");
        return;
    }
    if (launch->transcript.fd < 0) {
        launch->transcript.offset += BF_FRAME_HEADER + (int64_t)frame->length;
    } else if (bf_transcript_add(&launch->transcript, frame) < 0) {
        fail_on_host(launch);
        return;
    }
    if (frame->type == BF_LINK_EXIT) {
        acknowledge(launch);
        bf_exit_read(frame, &launch->end);
        end_soon(launch);
        return;
    }
    if (launch->transcript.offset - launch->acknowledged >= BF_LINK_ACK_BYTES)
        acknowledge(launch);
    if (launch->transcript.fd >= 0 && launch->transcript.offset > BF_EXEC_OUTPUT_LIMIT)
        bf_launch_kill(launch, BF_END_DISK);
    launch->events->output(launch->owner, frame);
}

static void on_drained(void *owner)
{
    struct bf_launch *launch = owner;
    if (launch->events->input_taken != NULL)
        launch->events->input_taken(launch->owner);
}

static void on_closed(void *owner)
{
    bf_launch_rewind_input(owner);
}

static void on_connected(struct bf_dial *dial, int fd)
{
    bf_channel_start(BF_OWNER(dial, struct bf_launch, dial)->channel, fd);
}

void bf_launch_rewind_input(struct bf_launch *launch)
{
    static const struct bf_channel_events events = {on_frame, on_drained, on_closed};
    if (launch->ended)
        return;
    hang_up(launch);
    BF_BUFFER fields = {0};
    launch->acknowledged = launch->transcript.offset;
    bf_link_add_number(&fields, "id", launch->id);
    bf_link_add_number(&fields, "offset", launch->acknowledged);
    bf_buffer_add(&fields, launch->fields.data, launch->fields.length);
    if (fields.length > BF_FRAME_MAX) {
        give_up(launch, BF_END_CANNOT_START, "the command and its environment are past 4 MiB");
        return;
    }
    launch->channel = bf_channel_new(launch->loop, &events, launch);
    bf_channel_send(launch->channel, BF_LINK_RUN, fields.data, fields.length);
    bf_switchboard_dial(launch->board, &launch->dial);
}

static void resume_transcript(struct bf_launch *launch, const char *path)
{
    if (!bf_transcript_open(&launch->transcript, path, true)) {
        fail_on_host(launch);
        return;
    }
    char room[BF_FRAME_CHUNK];
    struct bf_frame last;
    bf_transcript_skip_output(&launch->transcript);
    if (bf_transcript_next(&launch->transcript, room, &last)) {
        acknowledge(launch);
        bf_exit_read(&last, &launch->end);
        end_soon(launch);
    } else if (ftruncate(launch->transcript.fd, launch->transcript.offset) < 0) {
        fail_on_host(launch);
    }
}

struct bf_launch *bf_launch_start(const struct bf_launch_setup *setup)
{
    struct bf_launch *launch = BF_NEW(struct bf_launch);
    launch->loop = setup->loop;
    launch->board = setup->board;
    launch->id = setup->id;
    launch->events = setup->events;
    launch->owner = setup->owner;
    launch->dial.connected = on_connected;
    launch->transcript.fd = -1;
    launch->timer = bf_timer_new(setup->loop, on_timer, launch);
    bf_buffer_add(&launch->fields, setup->fields->data, setup->fields->length);
    if (setup->transcript != NULL)
        resume_transcript(launch, setup->transcript);
    bf_launch_rewind_input(launch);
    return launch;
}

void bf_launch_free(struct bf_launch *launch)
{
    if (launch == NULL)
        return;
    hang_up(launch);
    bf_transcript_close(&launch->transcript);
    bf_timer_free(launch->timer);
    bf_buffer_free(&launch->fields);
    free(launch->end.detail);
    free(launch);
}

void bf_launch_kill(struct bf_launch *launch, enum bf_step_end end)
{
    if (launch->ended || launch->kill_as != NULL)
        return;
    launch->kill_as = bf_step_end_names[end];
    send_kill(launch);
    bf_timer_repeat(launch->timer, KILL_AGAIN_MS);
}

size_t bf_launch_feed(struct bf_launch *launch, const struct bf_frame *frame)
{
    if (launch->ended)
        return 0;
    const unsigned char *bytes = (const unsigned char *)frame->data;
    BF_BUFFER fields = {0};
    if (frame->type == BF_FRAME_STDIN) {
        size_t done = 0;
        do { /* in small frames, since the init holds each one whole */
            size_t left = frame->length - done;
            size_t piece = left < BF_FRAME_CHUNK ? left : BF_FRAME_CHUNK;
            bf_channel_send(launch->channel, BF_FRAME_STDIN, bytes + done, piece);
            done += piece;
        } while (done < frame->length);
    } else if (frame->type == BF_FRAME_RESIZE && frame->length == 4) {
        bf_link_add_number(&fields, "rows", bytes[0] << 8 | bytes[1]);
        bf_link_add_number(&fields, "columns", bytes[2] << 8 | bytes[3]);
        order(launch, BF_LINK_RESIZE, &fields);
    } else if (frame->type == BF_FRAME_SIGNAL && frame->length == 1) {
        bf_link_add_number(&fields, "signal", bytes[0]);
        order(launch, BF_LINK_SIGNAL, &fields);
    }
    return bf_channel_backlog(launch->channel);
}

void bf_launch_pause_output(struct bf_launch *launch, bool paused)
{
    if (launch->channel != NULL)
        bf_channel_pause(launch->channel, paused);
}
