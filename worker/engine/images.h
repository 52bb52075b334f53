/* The engine's images. Calls block and fail as worker/engine/engine.h says. */
#pragma once

#include "proto/template.h"
#include "worker/engine/engine.h"

struct bf_image_facts {
    char *id; /* sha256:HEX */
    char *arch;
    char *user; /* NULL where the image names none, as for dir */
    char *dir;
    struct bf_strings env; /* NAME=VALUE */
    struct bf_strings entrypoint;
    struct bf_strings command;
    struct bf_strings layers; /* the hex SHA-256 of each layer's tar, lowest first */
    int64_t bytes;
    bool from_registry; /* it was pulled or pushed, so other hosts can pull it */
};

extern const struct bf_shape bf_image_facts_shape;

/* BF_EMISSING if the engine does not hold it. Free `out` with bf_record_free. */
int bf_engine_inspect_image(struct bf_engine *engine, const char *name, struct bf_image_facts *out,
                            struct bf_err *err);

/* Makes the image `name` from a root file system in a tarball, which may be compressed with gzip.
 * `changes` is NULL or a list of Dockerfile lines, such as "ENV PATH=/bin". */
int bf_engine_import_image(struct bf_engine *engine, const char *name, const char *tarball,
                           const struct bf_strings *changes, struct bf_err *err);

/* Lets an image travel to other hosts: stores each layer of image->name as a blob in the folder
 * `blobs`, and fills in image->config and image->layers. */
int bf_engine_pack_image(struct bf_engine *engine, struct bf_image *image, const char *blobs,
                         struct bf_err *err);
