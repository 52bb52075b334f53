#include "cli/results/text_output.h"

#include "base/files.h"
#include "base/hash.h"
#include "base/text.h"
#include "proto/stream.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

/* `offset` is where the bytes stand in the whole text. */
static int show(struct bf_text_output *out, size_t offset, const char *bytes, size_t length,
                struct bf_err *err)
{
    if (offset + length <= out->shown)
        return 0;
    if (out->title != NULL && out->shown == 0)
        (void)dprintf(STDOUT_FILENO, "==> %s <==\n", out->title);
    size_t seen = out->shown > offset ? out->shown - offset : 0;
    out->shown = offset + length;
    BF_FREE char *printable =
        isatty(STDOUT_FILENO) ? bf_text_printable(bytes + seen, length - seen) : NULL;
    if ((printable != NULL ? bf_write_all(STDOUT_FILENO, printable, strlen(printable))
                           : bf_write_all(STDOUT_FILENO, bytes + seen, length - seen)) < 0)
        return bf_fail(err, errno, "cannot write to stdout");
    return 0;
}

int bf_text_output_fd(struct bf_text_output *out, int fd, const char *name, struct bf_err *err)
{
    size_t length = (size_t)lseek(fd, 0, SEEK_CUR);
    char *bytes = length > 0 ? mmap(NULL, length, PROT_READ, MAP_SHARED, fd, 0) : "";
    if (bytes == MAP_FAILED)
        return bf_fail(err, errno, "cannot read the %s", name);
    int status = 0;
    if (out->json != NULL) {
        BF_FREE char *text = bf_text_utf8(bytes, length);
        bf_json_set_text(out->json, name, text);
    } else {
        status = show(out, 0, bytes, length, err);
    }
    if (length > 0)
        (void)munmap(bytes, length);
    return status;
}

int bf_text_output_file(struct bf_text_output *out, struct bf_client *client,
                        const struct bf_trial *trial, const char *name, struct bf_err *err)
{
    BF_CLOSE int fd = memfd_create(name, MFD_CLOEXEC);
    const cJSON *kept = bf_json_get(trial->files, name);
    const char *blob = bf_json_text(kept, "blob"), *file = bf_json_text(kept, "file");
    if (kept != NULL && (!bf_is_digest(blob) || file == NULL))
        return bf_fail(err, BF_EMISSING, "the trial %s kept no %s", trial->id, name);
    if (kept != NULL && bf_client_pull_file(client, blob, file, fd, err) < 0)
        return -1;
    return bf_text_output_fd(out, fd, name, err);
}

int bf_text_output_follow(struct bf_text_output *out, struct bf_client *client, const char *job,
                          const char *step, struct bf_err *err)
{
    const struct bf_stream_request wanted = {.kind = BF_STREAM_LOG, .step = (char *)step};
    BF_JSON *request = bf_record_json(&bf_stream_request_shape, &wanted);
    BF_CLOSE int stream = bf_client_stream(client, job, request, err);
    if (stream < 0)
        return -1;
    BF_FREE char *room = bf_calloc(1, BF_FRAME_CHUNK + 1);
    struct bf_frame frame;
    for (size_t offset = 0; bf_frame_receive(stream, room, BF_FRAME_CHUNK + 1, &frame) == 0;
         offset += frame.length) {
        if (frame.type == BF_FRAME_END)
            return 0;
        if (frame.type != BF_FRAME_STDOUT)
            break;
        if (show(out, offset, frame.data, frame.length, err) < 0)
            return -1;
    }
    return bf_fail(err, BF_EUNREACHABLE, "the box of %s is unreachable", job);
}
