/* The ways to an image. Each blocks, and leaves its facts in item->image or fails with item->err.
 * `blobs` is a folder for the blobs that pass through. */
#pragma once

#include "worker/cache/item.h"

/* The tag of what the item's context builds: the same on every host of one architecture. */
char *bf_image_build_tag(const struct bf_item *item);
/* Unless the engine has that tag. */
int bf_image_build(struct bf_item *item, const char *blobs);
/* An image that travels as layers, unless the engine has it. */
int bf_image_receive(struct bf_item *item, const struct bf_image *image, const char *blobs);
/* On a fleet: builds it for all hosts, or receives it from the host that did. */
int bf_image_share(struct bf_item *item, const char *blobs);
