#include "guard/vet/listing.h"

#include <stdlib.h>

void bf_listing_free(struct bf_listing *listing)
{
    for (size_t i = 0; i < listing->count; i++) {
        struct bf_listed_file *file = &listing->files[i];
        free(file->name);
        free(file->link);
        free(file->version);
        free(file->hash);
        free(file->withdrawn);
        free(file->requires_python);
    }
    free(listing->files);
    free(listing->latest);
    free(listing->status);
    *listing = (struct bf_listing){0};
}
