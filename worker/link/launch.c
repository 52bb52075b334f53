#include "worker/link/launch.h"

#include "base/files.h"
#include "base/units.h"
#include "worker/link/channel.h"

#include <errno.h>
#include <stdlib.h>

enum {
    KILL_AGAIN_MS = 500,               /* an order may overtake the RUN that it is about */
    OVERSHOOT_BYTES = 8 * 1024 * 1024, /* what is on its way when a flood is killed */
    MAX_WAITING_BYTES = 4 * BF_CHANNEL_FULL,
};

struct bf_launch {
    struct bf_box *box;
    int64_t id;
    struct bf_buffer fields;
    const struct bf_launch_events *events;
    void *owner;
    char *path;
    struct bf_link_request request;
    struct bf_channel *channel; /* NULL until all that the last one brought is stored */
    struct bf_buffer waiting;   /* frames that the next batch will store */
    int64_t offset;
    int64_t acknowledged;
    struct bf_timer *timer;
    const char *kill_as;
    bool was_fed;
    bool storing;
    bool exit_came;
    bool ended;
    bool freed;
    struct bf_stream_end end;

    /* The thread's, while it is storing. */
    char *journal;
    char *journal_line;
    struct bf_transcript transcript;
    struct bf_buffer batch;
    struct bf_err failure;
};

static void store(struct bf_launch *launch);

static struct bf_queue *queue_of(const struct bf_launch *launch)
{
    return launch->box->main != NULL ? &launch->box->main->disk : &launch->box->disk;
}

static void order(struct bf_launch *launch, int type, struct bf_buffer *fields)
{
    bf_link_add_number(fields, "id", launch->id);
    bf_link_order(launch->box->link, type, fields);
}

static void acknowledge(struct bf_launch *launch, int64_t offset)
{
    BF_BUFFER fields = {0};
    launch->acknowledged = offset;
    bf_link_add_number(&fields, "offset", offset);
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
    bf_link_cancel(launch->box->link, &launch->request);
    bf_channel_free(BF_TAKE(launch->channel));
}

static void end_soon(struct bf_launch *launch)
{
    hang_up(launch);
    launch->ended = true;
    bf_timer_stop(launch->timer);
    if (!launch->storing)
        bf_timer_start(launch->timer, 0);
}

static void give_up(struct bf_launch *launch, enum bf_step_end end, const char *detail)
{
    bf_launch_kill(launch, end);
    launch->end = (struct bf_stream_end){.end = end, .exit_code = 127, .detail = bf_strdup(detail)};
    end_soon(launch);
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

/* For a frame that is stored, if it is to be. */
static void take_frame(struct bf_launch *launch, const struct bf_frame *frame)
{
    int64_t next = launch->offset + BF_FRAME_HEADER + (int64_t)frame->length;
    if (frame->type == BF_LINK_EXIT || next - launch->acknowledged >= BF_LINK_ACK_BYTES)
        acknowledge(launch, next);
    if (frame->type == BF_LINK_EXIT) {
        bf_exit_read(frame, &launch->end);
        end_soon(launch);
        return;
    }
    if (launch->path != NULL && next > BF_EXEC_OUTPUT_LIMIT)
        bf_launch_kill(launch, BF_END_DISK);
    launch->events->output(launch->owner, frame);
    launch->offset = next;
}

static void on_frame(void *owner, const struct bf_frame *frame)
{
    struct bf_launch *launch = owner;
    bool known = frame->type == BF_FRAME_STDOUT || frame->type == BF_FRAME_STDERR ||
                 frame->type == BF_LINK_EXIT;
    if (launch->exit_came)
        return;
    launch->exit_came = frame->type == BF_LINK_EXIT;
    if (!known || frame->length > BF_FRAME_CHUNK ||
        (launch->path != NULL && launch->offset >= BF_EXEC_OUTPUT_LIMIT + OVERSHOOT_BYTES)) {
        give_up(launch, BF_END_WRECKED, "the box's init violated its protocol with the worker");
    } else if (launch->path == NULL) {
        take_frame(launch, frame);
    } else {
        bf_stream_add_frame(&launch->waiting, frame->type, frame->data, frame->length);
        bf_channel_pause(launch->channel, launch->waiting.length >= MAX_WAITING_BYTES);
        store(launch);
    }
}

static void on_drained(void *owner)
{
    struct bf_launch *launch = owner;
    launch->events->wants_input(launch->owner);
}

static void on_closed(void *owner)
{
    bf_launch_rewind_input(owner);
}

static void on_connected(struct bf_link_request *request, int fd)
{
    struct bf_launch *launch = BF_OWNER(request, struct bf_launch, request);
    bf_channel_start(launch->channel, fd);
    /* A short backlog goes out at once, with no `drained`, and its sender waits to hear of that. */
    if (launch->was_fed && bf_channel_backlog(launch->channel) == 0)
        on_drained(launch);
}

static void send_run(struct bf_launch *launch)
{
    static const struct bf_channel_events events = {on_frame, on_drained, on_closed};
    BF_BUFFER fields = {0};
    launch->acknowledged = launch->offset;
    bf_link_add_number(&fields, "id", launch->id);
    bf_link_add_number(&fields, "offset", launch->offset);
    bf_buffer_add(&fields, launch->fields.data, launch->fields.length);
    if (fields.length > BF_FRAME_MAX) {
        give_up(launch, BF_END_CANNOT_START, "the command and its environment are past 4 MiB");
        return;
    }
    launch->channel = bf_channel_new(launch->box->loop, &events, launch);
    bf_channel_send(launch->channel, BF_LINK_RUN, fields.data, fields.length);
    bf_link_connect(launch->box->link, &launch->request);
}

/* The first batch is empty. It writes the journal and opens the transcript, and comes back with the
 * command's EXIT if that is there. */
static void write_batch(void *context)
{
    struct bf_launch *launch = context;
    BF_FREE char *line = BF_TAKE(launch->journal_line);
    if (line != NULL && bf_append_line(launch->journal, line) < 0)
        bf_err_set(&launch->failure, errno, "write the box's journal");
    if (launch->path == NULL || launch->failure.code != 0)
        return;
    int status = launch->transcript.fd >= 0
                     ? bf_transcript_add(&launch->transcript, &launch->batch)
                     : bf_transcript_resume(&launch->transcript, launch->path, &launch->batch);
    if (status < 0)
        bf_err_set(&launch->failure, errno, "store a command's output");
}

static void batch_written(void *context)
{
    struct bf_launch *launch = context;
    if (launch->freed)
        return;
    BF_BUFFER batch = launch->batch;
    launch->batch = (struct bf_buffer){0};
    if (launch->failure.code != 0 && !launch->ended)
        give_up(launch, BF_END_INTERRUPTED, launch->failure.msg);
    if (launch->path != NULL && !launch->ended)
        launch->offset = launch->transcript.offset - (int64_t)batch.length;
    struct bf_frame frame;
    for (size_t at = 0; at < batch.length && !launch->ended;) {
        at += (size_t)bf_frame_parse(batch.data + at, batch.length - at, &frame);
        take_frame(launch, &frame);
    }
    launch->storing = false;
    if (launch->waiting.length > 0) {
        store(launch);
    } else if (launch->channel == NULL) {
        if (launch->ended)
            end_soon(launch);
        else
            send_run(launch);
        if (launch->failure.code == 0)
            launch->events->wants_input(launch->owner);
    }
}

static void store(struct bf_launch *launch)
{
    if (launch->storing)
        return;
    launch->storing = true;
    launch->batch = launch->waiting;
    launch->waiting = (struct bf_buffer){0};
    if (launch->path != NULL)
        bf_launch_pause_output(launch, false);
    bf_queue_add(queue_of(launch), write_batch, batch_written, launch);
}

bool bf_launch_rewind_input(struct bf_launch *launch)
{
    if (launch->ended)
        return false;
    hang_up(launch);
    store(launch);
    return true;
}

struct bf_launch *bf_launch_start(const struct bf_launch_setup *setup)
{
    struct bf_launch *launch = BF_NEW(struct bf_launch);
    launch->box = setup->box;
    launch->id = setup->id;
    launch->events = setup->events;
    launch->owner = setup->owner;
    launch->path = bf_strdup(setup->transcript);
    launch->journal = bf_path_join(setup->box->folder, BF_JOURNAL_FILE);
    launch->journal_line = bf_strdup(setup->journal_line);
    launch->request.connected = on_connected;
    launch->transcript.fd = -1;
    launch->timer = bf_timer_new(setup->box->loop, on_timer, launch);
    bf_buffer_add(&launch->fields, setup->fields->data, setup->fields->length);
    store(launch);
    return launch;
}

static void release(void *context)
{
    struct bf_launch *launch = context;
    bf_transcript_close(&launch->transcript);
    bf_buffer_free(&launch->fields);
    bf_buffer_free(&launch->waiting);
    bf_buffer_free(&launch->batch);
    free(launch->path);
    free(launch->journal);
    free(launch->end.detail);
    free(launch);
}

static void write_rest(void *context)
{
    struct bf_launch *launch = context;
    if (launch->failure.code == 0 && launch->waiting.length > 0)
        (void)bf_transcript_add(&launch->transcript, &launch->waiting);
}

void bf_launch_free(struct bf_launch *launch)
{
    if (launch == NULL)
        return;
    hang_up(launch);
    bf_timer_free(launch->timer);
    launch->freed = true;
    if (launch->storing)
        bf_queue_add(queue_of(launch), write_rest, release, launch);
    else
        release(launch);
}

int64_t bf_launch_offset(const struct bf_launch *launch)
{
    return launch->offset;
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
    if (launch->channel == NULL)
        return 0;
    const unsigned char *bytes = (const unsigned char *)frame->data;
    BF_BUFFER fields = {0};
    if (frame->type == BF_FRAME_STDIN) {
        launch->was_fed = true;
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
