#include "cli/run/progress.h"

#include "base/buffer.h"
#include "base/log.h"
#include "base/table.h"
#include "base/text.h"
#include "base/units.h"
#include "cli/run/words.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

enum {
    BAR_WIDTH = 24,
    MIN_TRIALS_FOR_ESTIMATE = 4,
    WAITS_DRAWN = 2,
    LINES_FOR_A_WAIT = 4,
    RETELL_WAITS_MS = 60000
};

static bool is_live(void)
{
    return isatty(STDERR_FILENO) && !bf_same(getenv("TERM"), "dumb");
}

void bf_run_progress_clear(struct bf_run_progress *progress)
{
    if (progress->lines_drawn > 0)
        (void)fprintf(stderr, "\r\033[%dA\033[J", progress->lines_drawn);
    progress->lines_drawn = 0;
}

/* Noted at an arm's first trial, while most of the money is still unspent. */
static void note_no_tools(struct bf_run_progress *progress, const struct bf_trial *trial)
{
    if (!bf_trial_finished(trial) || !(trial->tokens.output > 0) ||
        bf_strings_has(&progress->arms_answered, trial->arm))
        return;
    bf_strings_add(&progress->arms_answered, trial->arm);
    if (trial->tool_calls > 0)
        return;
    bf_strings_add(&progress->silent_arms, trial->arm);
    bf_strings_add(&progress->silent_trials, trial->id);
}

void bf_run_progress_warn_of_no_tools(struct bf_run_progress *progress,
                                      const struct bf_manifest *manifest)
{
    for (size_t i = 0; i < progress->silent_arms.count; i++) {
        const char *name = progress->silent_arms.items[i];
        const struct bf_arm *arm = bf_manifest_arm(manifest, name);
        if (arm == NULL || arm->without_tools)
            continue;
        bf_run_progress_clear(progress);
        bf_log(
            BF_WARNING,
            "the model of %s never called a tool in trial %s; check that it and its server support "
            "tool calls",
            name, progress->silent_trials.items[i]);
    }
    bf_strings_free(&progress->silent_arms);
    bf_strings_free(&progress->silent_trials);
}

void bf_run_progress_see(void *context, const struct bf_trial *trial)
{
    struct bf_run_progress *progress = context;
    bool news =
        bf_run_tally_add(&progress->tally, trial) && progress->started && bf_trial_finished(trial);
    note_no_tools(progress, trial);
    /* The block counts passes and failures; an error deserves a line that stays. */
    if (!news || (is_live() && trial->outcome != BF_ERRORED))
        return;
    bf_run_progress_clear(progress);
    BF_FREE char *outcome = bf_outcome_words(trial);
    BF_FREE char *raw =
        bf_format("[%zu/%zu] %s  %s/%s/%d  %s", bf_counts_finished(&progress->tally.all),
                  progress->tally.all.trials, outcome, trial->task, trial->arm, (int)trial->repeat,
                  trial->id);
    BF_FREE char *line = bf_text_line(raw);
    if (trial->outcome == BF_ERRORED && trial->detail != NULL)
        bf_log(BF_INFO, "%s\n    %s", line, trial->detail);
    else
        bf_log(BF_INFO, "%s", line);
}

static void add_headline(const struct bf_run_progress *progress, struct bf_buffer *out)
{
    const struct bf_counts *all = &progress->tally.all;
    size_t finished = bf_counts_finished(all);
    size_t news =
        finished > progress->finished_at_start ? finished - progress->finished_at_start : 0;
    double seconds = floor((double)(bf_monotonic_ms() - progress->start_ms) / 1000);
    for (size_t i = 0; i < BAR_WIDTH; i++)
        bf_buffer_add_text(out, (i + 1) * all->trials <= finished * BAR_WIDTH ? "█" : "░");
    bf_buffer_printf(out, " %zu/%zu  %zu running  %s", finished, all->trials,
                     all->by_outcome[BF_RUNNING], bf_show_duration(seconds).text);
    if (news >= MIN_TRIALS_FOR_ESTIMATE && finished < all->trials)
        bf_buffer_printf(
            out, ", about %s left",
            bf_show_duration(ceil(seconds / (double)news * (double)(all->trials - finished))).text);
    if (all->cost_usd > 0)
        bf_buffer_printf(out, "  $%.2f", all->cost_usd);
}

static void add_arms(const struct bf_run_tally *tally, size_t most, struct bf_strings *lines)
{
    size_t shown = tally->arm_count <= most ? tally->arm_count : most;
    int width = 0;
    for (size_t i = 0; i < shown; i++)
        width = (int)fmax(width, (double)strlen(tally->arms[i].arm));
    for (size_t i = 0; i < shown; i++) {
        const struct bf_counts *arm = &tally->arms[i];
        bf_strings_addf(lines, "  %-*s %4zu pass %4zu fail %3zu error %3zu running", width,
                        arm->arm, arm->by_outcome[BF_PASS], arm->by_outcome[BF_FAIL],
                        arm->by_outcome[BF_ERRORED], arm->by_outcome[BF_RUNNING]);
    }
    if (shown < tally->arm_count)
        bf_strings_addf(lines, "  and %zu more arms", tally->arm_count - shown);
}

static bool is_wait(const cJSON *notice)
{
    return bf_same(bf_json_text(notice, "kind"), "provider_wait");
}

/* A stopped arm gets a line that stays. Waits come and go, so they are drawn in the block, or else
 * told at most once a minute. */
static void tell_notices(struct bf_run_progress *progress, const cJSON *notices)
{
    int64_t now = bf_monotonic_ms();
    bool retell = now - progress->waits_told_at >= RETELL_WAITS_MS;
    const cJSON *notice;
    cJSON_ArrayForEach(notice, notices) {
        BF_FREE char *key =
            bf_format("%s %s", bf_json_text(notice, "kind"), bf_json_text(notice, "arm"));
        bool is_new = !bf_strings_has(&progress->noticed, key);
        if (is_wait(notice) ? is_live() || !(is_new || retell) : !is_new)
            continue;
        if (is_new)
            bf_strings_add(&progress->noticed, key);
        if (is_wait(notice))
            progress->waits_told_at = now;
        bf_run_progress_clear(progress);
        BF_FREE char *line = bf_text_line(bf_json_text(notice, "text"));
        bf_log(BF_INFO, "%s", line);
    }
}

/* The terminal cuts the block's lines short, and a provider's words come last, so they are folded
 * at spaces. */
static void add_folded(const char *text, size_t width, struct bf_strings *lines)
{
    for (int i = 0; i < LINES_FOR_A_WAIT && *text != '\0'; i++) {
        const char *space = strlen(text) > width ? memrchr(text, ' ', width) : NULL;
        size_t length = space != NULL ? (size_t)(space - text) : strlen(text);
        bf_strings_addf(lines, "%s%.*s", i == 0 ? "  " : "    ", (int)length, text);
        text += length + (space != NULL);
    }
}

static void add_waits(const cJSON *notices, size_t columns, struct bf_strings *lines)
{
    size_t drawn = 0;
    const cJSON *notice;
    cJSON_ArrayForEach(notice, notices) {
        const char *text = bf_json_text(notice, "text");
        if (is_wait(notice) && text != NULL && drawn++ < WAITS_DRAWN)
            add_folded(text, columns - 4, lines);
    }
}

static void draw(struct bf_run_progress *progress, const char *note, const cJSON *notices)
{
    struct winsize size = {0};
    (void)ioctl(STDERR_FILENO, TIOCGWINSZ, &size);
    BF_STRINGS lines = {0};
    BF_BUFFER headline = {0};
    add_headline(progress, &headline);
    bf_strings_add(&lines, headline.data);
    BF_STRINGS waits = {0};
    add_waits(notices, size.ws_col > 20 ? size.ws_col : 80, &waits);
    size_t taken = 5 + waits.count, rows = size.ws_row > 6 ? size.ws_row : 13;
    add_arms(&progress->tally, rows > taken ? rows - taken : 1, &lines);
    bf_strings_extend(&lines, &waits);
    if (note != NULL)
        bf_strings_addf(&lines, "  %s", note);

    /* Wrapping is off meanwhile, so that a long line cannot upset the count of lines. */
    BF_BUFFER block = {0};
    if (progress->lines_drawn > 0)
        bf_buffer_printf(&block, "\r\033[%dA", progress->lines_drawn);
    bf_buffer_add_text(&block, "\033[?7l");
    for (size_t i = 0; i < lines.count; i++) {
        BF_FREE char *line = bf_text_line(lines.items[i]);
        bf_buffer_printf(&block, "\033[2K%s\n", line);
    }
    (void)fprintf(stderr, "%s\033[J\033[?7h", block.data);
    progress->lines_drawn = (int)lines.count;
}

void bf_run_progress_show(struct bf_run_progress *progress, const cJSON *status)
{
    if (!progress->started) {
        progress->started = true;
        progress->start_ms = bf_monotonic_ms();
        progress->finished_at_start = bf_counts_finished(&progress->tally.all);
    }
    /* That a trial waits its turn behind others is no news. */
    const char *waiting =
        progress->tally.all.by_outcome[BF_RUNNING] == 0 ? bf_json_text(status, "waiting") : NULL;
    BF_FREE char *note = waiting != NULL ? bf_format("waiting: %s", waiting) : NULL;
    const cJSON *notices = bf_json_get(status, "notices");
    tell_notices(progress, notices);
    if (is_live())
        draw(progress, bf_json_text(status, "reason") != NULL ? "stopping" : note, notices);
    else if (note != NULL && !bf_same(note, progress->waiting))
        bf_log(BF_INFO, "%s", note);
    bf_replace(&progress->waiting, note);
}

void bf_run_progress_free(struct bf_run_progress *progress)
{
    bf_run_progress_clear(progress);
    bf_run_tally_free(&progress->tally);
    bf_strings_free(&progress->silent_arms);
    bf_strings_free(&progress->silent_trials);
    bf_strings_free(&progress->arms_answered);
    bf_strings_free(&progress->noticed);
    free(progress->waiting);
}
