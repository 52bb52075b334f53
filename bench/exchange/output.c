#include "bench/exchange/output.h"

#include "base/text.h"

#include <errno.h>

FILE *bf_open_output(const char *path, struct bf_err *err)
{
    FILE *file = bf_same(path, "-") ? stdout : fopen(path, "we");
    if (file == NULL)
        bf_err_set(err, BF_EINPUT, "cannot write %s: %m", path);
    return file;
}

int bf_close_output(FILE *file, const char *path, struct bf_err *err)
{
    bool failed = ferror(file) != 0;
    failed |= (file == stdout ? fflush(file) : fclose(file)) != 0;
    return failed ? bf_fail(err, errno != 0 ? errno : EIO, "write %s", path) : 0;
}
