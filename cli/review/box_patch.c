#include "cli/review/box_patch.h"

#include "base/files.h"
#include "base/log.h"
#include "cli/box/result.h"
#include "cli/command.h"
#include "cli/review/apply.h"
#include "cli/review/show.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

static const char *patch_folder(const struct bf_arguments *arguments)
{
    const char *folder = bf_arguments_value(arguments, "patch");
    return folder != NULL ? folder : ".";
}

static bool wants_apply(const struct bf_arguments *arguments)
{
    return bf_arguments_has(arguments, "apply") || bf_arguments_has(arguments, "aplicar");
}

static int check_patch_folder(const char *folder, struct bf_err *err)
{
    if (bf_make_folders(folder, 0777, err) == 0 && bf_is_folder(folder) &&
        access(folder, W_OK | X_OK) == 0)
        return 0;
    return bf_fail(err, BF_EINPUT,
                   "a patch cannot be written into %s; name another folder with --patch", folder);
}

/* A pipe cannot carry the answer: it is the command's input. */
static int check_can_ask(const struct bf_arguments *arguments, struct bf_err *err)
{
    if (bf_arguments_has(arguments, "apply") && bf_arguments_has(arguments, "aplicar"))
        return bf_fail(err, BF_EINPUT, "--apply deletes files, and --aplicar does not; choose one");
    if (!wants_apply(arguments) && bf_arguments_has(arguments, "yes"))
        return bf_fail(err, BF_EINPUT, "--yes only confirms --apply; add --apply");
    if (!wants_apply(arguments) || bf_arguments_has(arguments, "yes") || isatty(STDIN_FILENO))
        return 0;
    return bf_fail(err, BF_EINPUT,
                   "--apply needs a terminal to ask for confirmation; add --yes, or leave it out");
}

int bf_box_patch_check(const struct bf_arguments *arguments, struct bf_err *err)
{
    return check_can_ask(arguments, err) < 0 ? -1
                                             : check_patch_folder(patch_folder(arguments), err);
}

/* Returns its descriptor. Boxes that end in the same second each get a name of their own. */
static int create_patch(const char *folder, char **path, struct bf_err *err)
{
    char stamp[32];
    struct tm local;
    strftime(stamp, sizeof stamp, "%Y%m%d-%H%M%S", localtime_r(&(time_t){time(NULL)}, &local));
    for (int number = 1;; number++) {
        BF_FREE char *name = number == 1 ? bf_format("%s/box-%s.patch", folder, stamp)
                                         : bf_format("%s/box-%s-%d.patch", folder, stamp, number);
        int fd = open(name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
        if (fd >= 0) {
            *path = BF_TAKE(name);
            return fd;
        }
        if (errno != EEXIST)
            return bf_fail(err, errno, "create %s", name);
    }
}

int bf_box_patch_save(const struct bf_box_session *session, const struct bf_arguments *arguments,
                      char **path, struct bf_err *err)
{
    if (bf_box_result_check(&session->result, err) < 0)
        return -1;
    if (!bf_box_result_has_patch(&session->result)) {
        bf_log(BF_INFO, "Nothing changed, so there is no patch");
        return 0;
    }
    BF_CLOSE int fd = create_patch(patch_folder(arguments), path, err);
    if (fd >= 0 &&
        bf_box_result_write(session->client, &session->result, session->base, fd, err) == 0)
        return 0;
    if (fd >= 0)
        unlink(*path);
    free(BF_TAKE(*path));
    return bf_wrap(err, "no patch was written, but `boxfleet patch %s` prints it",
                   session->submission.group);
}

static void show_patch(const char *path, const char *project)
{
    BF_PATCH patch;
    struct bf_err err;
    if (bf_patch_load(path, &patch, &err) < 0)
        bf_log(BF_WARNING, "%s", err.msg);
    else
        bf_cli_show_files(&patch);
    if (patch.count > 0)
        bf_log(BF_INFO, "Wrote %s; to apply it: boxfleet apply %s %s", path, path, project);
    else
        bf_log(BF_INFO, "Wrote %s", path);
    bf_cli_show_tips(&patch, project);
}

int bf_box_patch_offer(const struct bf_arguments *arguments, const char *path, struct bf_err *err)
{
    const char *project = arguments->words.items[0];
    if (!wants_apply(arguments)) {
        show_patch(path, project);
        return 0;
    }
    bf_log(BF_INFO, "Wrote %s", path);
    BF_FREE char *home = bf_cli_home(arguments);
    struct bf_apply_options options = {.yes = bf_arguments_has(arguments, "yes"),
                                       .keep_deleted = !bf_arguments_has(arguments, "apply"),
                                       .home = home};
    BF_STRINGS paths = {0};
    bf_strings_add(&paths, path);
    int outcome = bf_cli_apply(&paths, project, &options, err);
    if (outcome == BF_EXIT_LOOK && options.yes)
        return bf_fail(err, BF_EFAILED, "%s was not applied", path);
    return outcome < 0 ? -1 : 0;
}
