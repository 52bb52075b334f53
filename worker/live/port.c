/* A client's connection to a server in the box, relayed by a task here and a thread of the init. */
#include "worker/live/stream.h"

#include "base/pump.h"

#include <string.h>
#include <sys/socket.h>

enum { HIGHEST_PORT = 65535 };

static int relay(struct bf_file_task *task, struct bf_err *err)
{
    static const char connected[] = "{}";
    int box = bf_box_connect(task->files, task->request.port, err);
    if (box < 0)
        return -1;
    if (bf_frame_send(task->client, BF_FRAME_END, connected, strlen(connected)) == 0)
        bf_pump(task->client, box);
    shutdown(task->client, SHUT_RDWR); /* no frame may follow the server's bytes */
    return bf_fail(err, BF_EUNREACHABLE, "the connection is closed");
}

void bf_port_begin(struct bf_stream *stream)
{
    const struct bf_live_setup *parts = &stream->live->parts;
    if (stream->request.port < 1 || stream->request.port > HIGHEST_PORT) {
        bf_stream_fail(stream, BF_STREAM_BAD_REQUEST, "a port must be from 1 to %d", HIGHEST_PORT);
        return;
    }
    parts->tell(parts->owner, (struct bf_attempt_event){.kind = BF_ON_USE});
    bf_file_task_start(bf_stream_hand_over(stream), parts->box->link, relay, bf_stream_task_done,
                       stream);
}
