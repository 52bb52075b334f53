#include "proto/frames.h"

#include <errno.h>
#include <sys/socket.h>

void bf_frame_header(char header[BF_FRAME_HEADER], int type, size_t length)
{
    header[0] = (char)type;
    header[1] = (char)(length >> 16);
    header[2] = (char)(length >> 8);
    header[3] = (char)length;
}

static struct bf_frame read_header(const char *bytes)
{
    const unsigned char *header = (const unsigned char *)bytes;
    return (struct bf_frame){
        .type = header[0],
        .length = (size_t)header[1] << 16 | (size_t)header[2] << 8 | header[3],
    };
}

long bf_frame_parse(const char *bytes, size_t length, struct bf_frame *frame)
{
    if (length < BF_FRAME_HEADER)
        return 0;
    *frame = read_header(bytes);
    frame->data = bytes + BF_FRAME_HEADER;
    if (frame->length > BF_FRAME_MAX)
        return -1;
    return length - BF_FRAME_HEADER < frame->length ? 0 : (long)(BF_FRAME_HEADER + frame->length);
}

int bf_frame_send(int fd, int type, const void *payload, size_t length)
{
    char header[BF_FRAME_HEADER];
    bf_frame_header(header, type, length);
    struct iovec parts[2] = {{header, sizeof header}, {(void *)payload, length}};
    struct msghdr message = {.msg_iov = parts, .msg_iovlen = 2};
    while (parts[0].iov_len + parts[1].iov_len > 0) {
        ssize_t sent = sendmsg(fd, &message, MSG_NOSIGNAL);
        if (sent < 0 && errno != EINTR)
            return -1;
        for (struct iovec *part = parts; sent > 0; part++) {
            size_t step = (size_t)sent < part->iov_len ? (size_t)sent : part->iov_len;
            part->iov_base = (char *)part->iov_base + step;
            part->iov_len -= step;
            sent -= (ssize_t)step;
        }
    }
    return 0;
}

static int receive_all(int fd, char *bytes, size_t length)
{
    for (size_t have = 0; have < length;) {
        ssize_t got = recv(fd, bytes + have, length - have, MSG_WAITALL);
        if (got == 0)
            errno = EPIPE;
        if (got > 0)
            have += (size_t)got;
        else if (errno != EINTR)
            return -1;
    }
    return 0;
}

int bf_frame_receive(int fd, char *room, size_t room_size, struct bf_frame *frame)
{
    char header[BF_FRAME_HEADER];
    if (receive_all(fd, header, sizeof header) < 0)
        return -1;
    *frame = read_header(header);
    frame->data = room;
    if (frame->length >= room_size) {
        errno = EMSGSIZE;
        return -1;
    }
    room[frame->length] = '\0';
    return receive_all(fd, room, frame->length);
}
