/* Frames, as they cross a box's socket and a client's stream: a byte for the type, three for the
 * payload's length (big-endian), then the payload. Needs only libc, since the init uses it too. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    BF_FRAME_HEADER = 4,
    BF_FRAME_CHUNK = 64 * 1024,     /* senders cut data into pieces of at most this */
    BF_FRAME_MAX = 4 * 1024 * 1024, /* a longer frame ends the connection */
};

/* The types that clients see; proto/stream.h has their payloads, and proto/link.h further types. */
enum bf_frame_type {
    BF_FRAME_STDIN = 0,
    BF_FRAME_STDOUT = 1,
    BF_FRAME_STDERR = 2,
    BF_FRAME_END = 3,
    BF_FRAME_ERROR = 4,
    BF_FRAME_RESIZE = 5,
    BF_FRAME_SIGNAL = 6,
    BF_FRAME_TAKEN = 7,
};

struct bf_frame {
    int type;
    const char *data; /* points into the bytes that it was parsed from */
    size_t length;
};

void bf_frame_header(char header[BF_FRAME_HEADER], int type, size_t length);
/* Returns the size of the whole frame at the start of bytes, 0 if some of it is still to come,
 * or -1 if it is too long. The type and length are set once the header is there. */
long bf_frame_parse(const char *bytes, size_t length, struct bf_frame *frame);

/* Blocking, on a socket. Both return 0, or -1 with errno, which is EPIPE if the peer has closed. */
int bf_frame_send(int fd, int type, const void *payload, size_t length);
/* Reads exactly one frame, with its payload and a NUL after it in room. EMSGSIZE if it has none. */
int bf_frame_receive(int fd, char *room, size_t room_size, struct bf_frame *frame);
