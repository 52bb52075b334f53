/* POST /v1/images: how a fleet's hosts agree on one build of a Dockerfile. A host that needs the
 * image asks. The first is told to build it, uploads its layers, and asks again with the image; the
 * others ask until they get that image. The first image to arrive is the one for good. */
#pragma once

#include "proto/template.h"

#define BF_BUILT_PATH "/v1/images"
/* A builder that is silent for so long is joined by another. */
#define BF_BUILD_CLAIM_SECONDS 300

struct bf_build_claim {
    char *key; /* 32 hex digits that stand for all that the build depends on */
    char *host;
    char *group;           /* the image's layers are kept as long as this group */
    struct bf_image image; /* once it is built: its config and layers */
    bool failed;           /* another host may try */
};

struct bf_build_answer {
    struct bf_image image; /* with a config once it is there */
    bool build;            /* otherwise: whether the asker is to build it */
};

extern const struct bf_shape bf_build_claim_shape, bf_build_answer_shape;
