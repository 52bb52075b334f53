/* One stream, and what the streams of a box share. For this room only. */
#pragma once

#include "worker/link/channel.h"
#include "worker/link/launch.h"
#include "worker/link/secrets.h"
#include "worker/live/setup.h"

struct bf_live {
    struct bf_live_setup parts;
    struct bf_stream *streams;
    struct bf_timer *wake;
    size_t streams_reported;
    struct bf_execs *execs;
};

struct bf_stream {
    struct bf_live *live;
    struct bf_stream_request request;
    int fd; /* until the channel or the task takes it */
    struct bf_channel *channel;
    bool begun;
    bool ended; /* an attach stream stays open after its END */

    struct bf_launch *launch; /* whose output it gets, while that runs */
    bool feeds;               /* its input goes there */
    bool binds;               /* that is killed if the stream goes */
    struct bf_file_task *task;
    struct bf_patching *patching;

    /* For following a transcript. That and the frames are the thread's while it is reading. */
    char *transcript_path;
    struct bf_transcript transcript;
    struct bf_buffer frames;
    bool reading;
    bool read_again;
    bool was_complete; /* when this reading began, nothing more could come */
    bool freed;
    struct bf_blanker *blanker; /* for a step's log, if the box has secrets */
    struct bf_buffer unsent;    /* what may be the start of one */

    struct bf_stream *prev, *next;
};

/* These four free the stream. A NULL end is a plain success; an exec's may be one of the errors. */
void bf_stream_free(struct bf_stream *stream);
void bf_stream_end(struct bf_stream *stream, const struct bf_stream_end *end);
void bf_stream_end_exec(struct bf_stream *stream, const struct bf_stream_end *end);
void bf_stream_fail(struct bf_stream *stream, enum bf_stream_error error, const char *fmt, ...)
    BF_PRINTF(3);
/* Sends its END, and keeps it open. */
void bf_stream_send_step_end(struct bf_stream *stream, const struct bf_step_result *step);

/* Makes its channel, if it has none yet. */
void bf_stream_listen(struct bf_stream *stream);
void bf_stream_ask_for_input(struct bf_stream *stream);
/* Sends what its transcript has, as far as the client keeps up, and at last ends the stream. */
void bf_stream_follow(struct bf_stream *stream);
/* Whether it has sent all that its launch has given it, so that it need not read the transcript. */
bool bf_stream_is_caught_up(const struct bf_stream *stream);
/* For a frame of its launch. */
void bf_stream_pass_output(struct bf_stream *stream, const struct bf_frame *frame);

/* execs.c */
struct bf_execs *bf_execs_new(struct bf_live *live);
void bf_execs_stop(struct bf_execs *execs);
void bf_execs_free(struct bf_execs *execs);
bool bf_execs_need_secrets(const struct bf_attempt *attempt);
void bf_exec_begin(struct bf_stream *stream);
/* For a stream that follows a transcript. A restarted worker no longer knows. */
bool bf_exec_ran_out_of_memory(const struct bf_stream *stream);

/* transfers.c: put, get, patch, journal and recording. */
void bf_transfer_begin(struct bf_stream *stream);
/* Gives the stream's socket to a new task, which is to be started with the next as its `done`. */
struct bf_file_task *bf_stream_hand_over(struct bf_stream *stream);
/* The same, with a blanker for the box's secrets. NULL if it lacks them; the stream has then
 * failed. */
struct bf_file_task *bf_stream_hand_over_blanked(struct bf_stream *stream);
bf_file_task_done bf_stream_task_done;
/* These three are for a task's work. The last fails as the box would have, with that errno. */
int bf_stream_send_output(int client, const void *bytes, size_t length, struct bf_err *err);
int bf_task_open_parent(struct bf_file_task *task, int how, struct bf_err *err);
int bf_task_refuse(struct bf_file_task *task, int box_errno, struct bf_err *err);

/* entries.c, port.c and snapshot.c */
bf_file_task_work bf_list_entries, bf_remove_entry;
void bf_port_begin(struct bf_stream *stream);
void bf_snapshot_begin(struct bf_stream *stream);

/* play.c */
/* Call it whenever the attempt has moved on. */
void bf_play_go_on(struct bf_stream *stream);
void bf_progress_begin(struct bf_stream *stream);
/* Blocks. Sends those of the blobs in the folder that the scheduler lacks. */
int bf_live_send_blobs(const struct bf_worker_host *host, const char *folder,
                       const struct bf_strings *blobs, struct bf_err *err);
