#include "bench/run/stored_run.h"

#include "base/blob_reader.h"
#include "base/text.h"
#include "scheduler/store/reader.h"

#include <string.h>

static const char *const phases[] = {"running", "done", "stopped", NULL};

static const struct bf_field status_fields[] = {
    BF_FIELD(bf_run_status, run, BF_TEXT),
    BF_FIELD_OF(bf_run_status, state, BF_CHOICE, phases),
    BF_FIELD(bf_run_status, reason, BF_TEXT),
    BF_FIELD(bf_run_status, detail, BF_TEXT),
    BF_FIELD(bf_run_status, waiting, BF_TEXT),
    BF_FIELD(bf_run_status, notices, BF_ANY),
    BF_FIELD(bf_run_status, uid, BF_TEXT),
    BF_FIELD(bf_run_status, created_at, BF_TIME),
    BF_FIELD(bf_run_status, seq, BF_INTEGER),
    BF_FIELD(bf_run_status, owner, BF_TEXT),
    {"private", BF_FLAG, .offset = offsetof(struct bf_run_status, is_private)},
    BF_FIELD(bf_run_status, spent_usd, BF_NUMBER),
};
const struct bf_shape bf_run_status_shape = BF_FULL_SHAPE(bf_run_status, status_fields);

cJSON *bf_run_status_json(const struct bf_run_status *status, const char *user)
{
    cJSON *json = bf_record_json(&bf_run_status_shape, status);
    bf_json_set_id(json, "run", user, status->run);
    return json;
}

static enum bf_run_phase phase_of(const struct bf_group_row *row)
{
    if (row->unfinished == 0)
        return BF_RUN_DONE;
    return row->state == BF_GROUP_OPEN || row->running > 0 ? BF_RUN_RUNNING : BF_RUN_STOPPED;
}

static void take_group(void *context, const struct bf_group_row *row)
{
    struct bf_stored_run *stored = context;
    bool done = phase_of(row) == BF_RUN_DONE;
    stored->group_state = row->state;
    stored->imported = row->jobs == 0;
    stored->status = (struct bf_run_status){
        .run = bf_strdup(row->id),
        .owner = bf_strdup(bf_owner_of(row->id).name),
        .is_private = !row->shared,
        .spent_usd = row->spent + (done ? 0 : bf_reader_spent_under_way(stored->reader, row->id)),
        .state = phase_of(row),
        .reason = bf_strdup(done ? NULL : row->reason),
        .detail = bf_strdup(done ? NULL : row->detail),
        .uid = bf_strdup(row->nonce),
        .created_at = row->created_at,
        .seq = row->seq,
    };
}

int bf_stored_run_open(const struct bf_store_paths *store, const char *run,
                       struct bf_stored_run *stored, struct bf_err *err)
{
    *stored =
        (struct bf_stored_run){.store = store, .reader = bf_reader_open(store->database, err)};
    if (stored->reader == NULL ||
        bf_reader_groups(stored->reader, BF_RUN_KIND, run, take_group, stored, err) < 0)
        return -1;
    if (stored->status.run == NULL)
        return bf_fail(err, BF_EMISSING,
                       "there is no run named \"%.100s\"; `boxfleet ls` lists them",
                       bf_name_of(run));
    return 0;
}

void bf_stored_run_close(struct bf_stored_run *stored)
{
    if (stored->reader != NULL)
        bf_reader_close(BF_TAKE(stored->reader));
    bf_record_free(&bf_run_status_shape, &stored->status);
}

char *bf_stored_run_manifest_text(const struct bf_stored_run *stored, struct bf_err *err)
{
    return bf_reader_document(stored->reader, stored->status.run, err);
}

int bf_stored_run_manifest(const struct bf_stored_run *stored, struct bf_manifest *out,
                           struct bf_err *err)
{
    BF_FREE char *document = bf_stored_run_manifest_text(stored, err);
    return document != NULL ? bf_record_parse(&bf_manifest_shape, document, out, err) : -1;
}

/* Trials that ran here */

struct walk {
    const struct bf_stored_run *stored;
    bf_history_visit *visit;
    void *context;
    struct bf_history history; /* of the position that is being read */
    cJSON *dropped;            /* arm -> why; NULL until a trial needs it */
    struct bf_err *err;
    bool failed;
};

/* A manifest can be large, so it is read only once a job turns out to be cancelled for good. */
static void explain_cancellation(struct walk *walk, struct bf_trial *trial)
{
    const struct bf_history *history = &walk->history;
    if (trial->outcome != BF_CANCELLED || history->jobs[history->job_count - 1].state < BF_JOB_DONE)
        return;
    if (walk->dropped == NULL) {
        BF_MANIFEST manifest = {0};
        walk->failed = bf_stored_run_manifest(walk->stored, &manifest, walk->err) < 0;
        walk->dropped = cJSON_CreateObject();
        for (const struct bf_arm *arm = manifest.arms;
             arm < BF_PAST(manifest.arms, manifest.arm_count); arm++)
            if (arm->dropped != BF_NOT_DROPPED)
                bf_json_set_text(walk->dropped, arm->name, bf_dropped_names[arm->dropped]);
    }
    if (bf_json_text(walk->dropped, trial->arm) != NULL)
        bf_replace(&trial->reason, bf_json_text(walk->dropped, trial->arm));
}

static void finish_position(struct walk *walk)
{
    if (walk->history.job_count > 0 && !walk->failed) {
        BF_TRIAL trial = {0};
        const struct bf_run_state run = {walk->stored->group_state, walk->stored->status.reason};
        bf_judge(&walk->history, run, &trial);
        explain_cancellation(walk, &trial);
        walk->visit(walk->context, &walk->history, &trial);
    }
    bf_history_free(&walk->history);
}

static int read_job(const struct bf_job_row *row, struct bf_trial_job *job, struct bf_err *err)
{
    job->id = bf_strdup(row->id);
    job->state = row->state;
    if (bf_record_parse(&bf_tag_shape, row->tag != NULL ? row->tag : "", &job->tag, err) < 0 ||
        job->tag.trial == NULL || job->tag.task == NULL || job->tag.arm == NULL)
        return bf_fail(err, BF_ECONFLICT, "the job %s is not part of a trial", row->id);
    for (size_t i = 0; i < row->attempt_count; i++) {
        const struct bf_attempt_row *attempt = &row->attempts[i];
        bf_replace(&job->host, attempt->host);
        if (bf_record_parse(&bf_result_shape, attempt->result != NULL ? attempt->result : "{}",
                            BF_APPEND(job->results, job->result_count), err) < 0)
            return bf_wrap(err, "a result of the job %s", row->id);
    }
    return 0;
}

static void take_job(void *context, const struct bf_job_row *row)
{
    struct walk *walk = context;
    struct bf_history *history = &walk->history;
    if (row->order != history->position)
        finish_position(walk);
    history->position = row->order;
    if (!walk->failed)
        walk->failed = read_job(row, BF_APPEND(history->jobs, history->job_count), walk->err) < 0;
}

static int walk_jobs(const struct bf_stored_run *stored, struct bf_job_filter filter,
                     bf_history_visit *visit, void *context, struct bf_err *err)
{
    struct walk walk = {.stored = stored, .visit = visit, .context = context, .err = err};
    filter.group = stored->status.run;
    if (bf_reader_jobs(stored->reader, &filter, take_job, &walk, err) < 0)
        walk.failed = true;
    finish_position(&walk);
    cJSON_Delete(walk.dropped);
    return walk.failed ? -1 : 0;
}

int bf_stored_run_histories(const struct bf_stored_run *stored, bf_history_visit *visit,
                            void *context, struct bf_err *err)
{
    return walk_jobs(stored, (struct bf_job_filter){0}, visit, context, err);
}

/* Imported trials */

static int read_lines(struct bf_blob_reader *reader, bool whole, bf_history_visit *visit,
                      void *context, struct bf_err *err)
{
    BF_BUFFER pending = {0};
    for (;;) {
        char chunk[16384];
        ssize_t got = bf_blob_read(reader, chunk, sizeof chunk, err);
        if (got <= 0)
            return (int)got;
        bf_buffer_add(&pending, chunk, (size_t)got);
        char *line = pending.data;
        for (char *end = NULL; (end = strchr(line, '\n')) != NULL; line = end + 1) {
            *end = '\0';
            BF_TRIAL trial = {0};
            if (bf_record_parse(&bf_trial_shape, line, &trial, err) < 0)
                return bf_wrap(err, "an imported trial");
            trial.files_incomplete |= !whole;
            visit(context, NULL, &trial);
        }
        bf_buffer_consume(&pending, (size_t)(line - pending.data));
        if (pending.length > BF_MAX_IMPORTED_TRIAL_TEXT)
            return bf_fail(err, BF_ELIMIT, "an imported trial is longer than %d bytes",
                           BF_MAX_IMPORTED_TRIAL_TEXT);
    }
}

static int walk_blob(const struct bf_store_paths *store, const char *blob, bool whole,
                     bf_history_visit *visit, void *context, struct bf_err *err)
{
    BF_BLOB_READER *reader = bf_blob_open(store->blobs, blob, err);
    struct bf_entry entry;
    int found = reader != NULL ? bf_blob_next(reader, &entry, err) : -1;
    while (found > 0 && strcmp(entry.name, "trials.jsonl") != 0)
        found = bf_blob_next(reader, &entry, err);
    return found > 0 ? read_lines(reader, whole, visit, context, err) : found;
}

/* Reads two keys of the manifest, whose tasks as structs can take far more memory than its text. */
static char *find_imported(const struct bf_stored_run *stored, bool *whole, struct bf_err *err)
{
    BF_FREE char *document = bf_stored_run_manifest_text(stored, err);
    BF_JSON *manifest = document != NULL ? bf_json_parse(document, strlen(document), err) : NULL;
    const char *blob = bf_json_text(manifest, "imported");
    if (manifest != NULL && blob == NULL)
        bf_err_set(err, BF_ECONFLICT, "%s has neither jobs nor imported trials",
                   stored->status.run);
    *whole = bf_json_flag(manifest, "imported_whole");
    return bf_strdup(blob);
}

static int walk_imported(const struct bf_stored_run *stored, bf_history_visit *visit, void *context,
                         struct bf_err *err)
{
    bool whole = false;
    BF_FREE char *blob = find_imported(stored, &whole, err);
    return blob != NULL ? walk_blob(stored->store, blob, whole, visit, context, err) : -1;
}

static void add_blobs(void *blobs, BF_UNUSED const struct bf_history *history,
                      const struct bf_trial *trial)
{
    bf_trial_blobs(trial, blobs);
}

int bf_imported_trials_blobs(const struct bf_store_paths *store, const char *imported,
                             struct bf_strings *blobs, struct bf_err *err)
{
    int status = walk_blob(store, imported, true, add_blobs, blobs, err);
    bf_strings_sort_unique(blobs);
    return status;
}

/* Either kind */

struct choice {
    struct bf_job_filter filter;
    bf_trial_visit *visit;
    void *context;
};

static void pass_on(void *context, BF_UNUSED const struct bf_history *history,
                    const struct bf_trial *trial)
{
    const struct choice *choice = context;
    if (!choice->filter.by_order || choice->filter.order == trial->position)
        choice->visit(choice->context, trial);
}

static int walk_chosen(const struct bf_stored_run *stored, struct choice choice, struct bf_err *err)
{
    if (choice.filter.changed_after >= stored->status.seq && choice.filter.changed_after > 0)
        return 0;
    return stored->imported ? walk_imported(stored, pass_on, &choice, err)
                            : walk_jobs(stored, choice.filter, pass_on, &choice, err);
}

int bf_stored_run_trials(const struct bf_stored_run *stored, int64_t changed_after,
                         bf_trial_visit *visit, void *context, struct bf_err *err)
{
    return walk_chosen(stored, (struct choice){{.changed_after = changed_after}, visit, context},
                       err);
}

int bf_stored_run_trial_at(const struct bf_stored_run *stored, int64_t position,
                           bf_trial_visit *visit, void *context, struct bf_err *err)
{
    return walk_chosen(stored,
                       (struct choice){{.by_order = true, .order = position}, visit, context}, err);
}

static void count_imported(void *context, const struct bf_trial *trial)
{
    struct bf_run_counts *counts = context;
    counts->trials++;
    counts->finished += bf_trial_finished(trial);
}

int bf_stored_run_count(const struct bf_stored_run *stored, struct bf_run_counts *counts,
                        struct bf_err *err)
{
    *counts = (struct bf_run_counts){0};
    if (stored->imported)
        return bf_stored_run_trials(stored, 0, count_imported, counts, err);
    return bf_reader_count_orders(stored->reader, stored->status.run, &counts->trials,
                                  &counts->finished, err);
}

struct run_walk {
    struct bf_stored_run stored;
    const char *user;
    bf_stored_run_visit *visit;
    void *context;
};

static void visit_run(void *context, const struct bf_group_row *row)
{
    struct run_walk *walk = context;
    if (!bf_may_read(walk->user, row->id, row->shared))
        return;
    take_group(&walk->stored, row);
    walk->visit(walk->context, &walk->stored);
    bf_record_free(&bf_run_status_shape, &walk->stored.status);
}

int bf_stored_runs(const struct bf_store_paths *store, const char *user, bf_stored_run_visit *visit,
                   void *context, struct bf_err *err)
{
    BF_READER *reader = bf_reader_open(store->database, err);
    struct run_walk walk = {{.store = store, .reader = reader}, user, visit, context};
    return reader != NULL ? bf_reader_groups(reader, BF_RUN_KIND, NULL, visit_run, &walk, err) : -1;
}

static void note_id(void *run, const struct bf_group_row *row)
{
    bf_replace(run, row->id);
}

int bf_stored_run_of_uid(const struct bf_store_paths *store, const char *uid, char **run,
                         struct bf_err *err)
{
    BF_READER *reader = bf_reader_open(store->database, err);
    return reader != NULL ? bf_reader_groups_of_nonce(reader, BF_RUN_KIND, uid, note_id, run, err)
                          : -1;
}
