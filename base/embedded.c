#include "base/embedded.h"

#include <string.h>

const struct bf_embedded *bf_embedded_find(const struct bf_embedded *set, const char *name)
{
    for (; set->name != NULL; set++)
        if (strcmp(set->name, name) == 0)
            return set;
    return NULL;
}
