#include "worker/init/outbox.h"

#include "worker/init/loop.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { WINDOW_BYTES = 3 * BF_LINK_ACK_BYTES, LOG_PATIENCE_MS = 5000 };

static bool is_full(const struct outbox *outbox)
{
    return outbox->frames.length >= WINDOW_BYTES;
}

static bool past_head(const struct outbox *outbox)
{
    return outbox->is_log && outbox->stored + (int64_t)outbox->frames.length >= BF_LINK_LOG_HEAD;
}

static void add_frames(struct outbox *outbox, int type, const char *bytes, size_t length)
{
    for (size_t piece; length > 0; bytes += piece, length -= piece) {
        piece = length < BF_FRAME_CHUNK ? length : BF_FRAME_CHUNK;
        char header[BF_FRAME_HEADER];
        bf_frame_header(header, type, piece);
        bf_buffer_add(&outbox->frames, header, sizeof header);
        bf_buffer_add(&outbox->frames, bytes, piece);
    }
    outbox->full_since = loop_now();
}

static void add_to_ring(struct outbox *outbox, const char *bytes, size_t length)
{
    if (outbox->ring == NULL)
        outbox->ring = bf_realloc(NULL, BF_LINK_LOG_TAIL, 1);
    size_t at = outbox->ring_total % BF_LINK_LOG_TAIL;
    size_t first = length < BF_LINK_LOG_TAIL - at ? length : BF_LINK_LOG_TAIL - at;
    memcpy(outbox->ring + at, bytes, first);
    memcpy(outbox->ring, bytes + first, length - first);
    outbox->ring_total += (int64_t)length;
}

static void empty_ring(struct outbox *outbox)
{
    int64_t lost = outbox->ring_total - BF_LINK_LOG_TAIL;
    size_t at = outbox->ring_total % BF_LINK_LOG_TAIL;
    if (lost > 0) {
        BF_FREE char *note = bf_format("\n[boxfleet: %" PRId64 " bytes left out]\n", lost);
        add_frames(outbox, BF_FRAME_STDOUT, note, strlen(note));
        outbox->left_out += lost;
    }
    if (lost >= 0)
        add_frames(outbox, BF_FRAME_STDOUT, outbox->ring + at, BF_LINK_LOG_TAIL - at);
    add_frames(outbox, BF_FRAME_STDOUT, outbox->ring, at);
    free(BF_TAKE(outbox->ring));
    outbox->ring_total = 0;
}

bool outbox_accepts(struct outbox *outbox, bool connected)
{
    if (!is_full(outbox) || past_head(outbox))
        return true;
    if (!outbox->is_log)
        return false;
    int64_t patience_ends = outbox->full_since + LOG_PATIENCE_MS;
    if (!connected || loop_now() >= patience_ends)
        return true;
    loop_wake_at(patience_ends);
    return false;
}

void outbox_add_output(struct outbox *outbox, int type, const char *bytes, size_t length)
{
    if (outbox->is_log && (is_full(outbox) || past_head(outbox) || outbox->ring != NULL))
        add_to_ring(outbox, bytes, length);
    else
        add_frames(outbox, type, bytes, length);
}

void outbox_add_exit(struct outbox *outbox, const struct bf_buffer *fields)
{
    if (outbox->ring != NULL)
        empty_ring(outbox);
    BF_BUFFER all = {0};
    bf_buffer_add(&all, fields->data, fields->length);
    bf_link_add_number(&all, "left_out", outbox->left_out);
    add_frames(outbox, BF_LINK_EXIT, all.data, all.length);
}

void outbox_acknowledge(struct outbox *outbox, int64_t offset)
{
    if (offset <= outbox->stored)
        return;
    bf_buffer_consume(&outbox->frames, (size_t)(offset - outbox->stored));
    outbox->stored = offset;
    if (outbox->ring != NULL && !is_full(outbox) && !past_head(outbox))
        empty_ring(outbox);
}

bool outbox_send(struct outbox *outbox, int fd)
{
    size_t at = (size_t)(outbox->sent - outbox->stored);
    if (at >= outbox->frames.length)
        return true;
    ssize_t sent = write(fd, outbox->frames.data + at, outbox->frames.length - at);
    if (sent < 0 && !loop_would_block())
        return false;
    outbox->sent += sent > 0 ? sent : 0;
    if (outbox->sent < outbox->stored + (int64_t)outbox->frames.length)
        loop_want(fd, POLLOUT);
    return true;
}

void outbox_free(struct outbox *outbox)
{
    bf_buffer_free(&outbox->frames);
    free(BF_TAKE(outbox->ring));
}
