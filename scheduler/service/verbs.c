/* The verbs. Each goes first to the store, which knows every group, and then to the core, which
 * holds only those with work. One group's verbs take turns, so each sees all of the one before. */
#include "scheduler/service/private.h"

#include "base/text.h"

struct verb {
    struct bf_write write;
    struct verb_queue *queue;
    /* On the loop, when its turn comes; may be NULL. */
    int (*check)(struct verb *verb, struct bf_core *core, struct bf_err *err);
    /* On the loop, once the store has done its part. */
    void (*apply)(struct verb *verb, struct bf_core *core);
    const struct bf_submission *submission;
    struct bf_submission
        shortened; /* borrows all but its array of jobs from the one that was given */
    enum bf_group_state state;
    char *reason;
    char *detail;
    struct bf_saved_group saved;
    struct bf_submit_progress progress;
    bool has_more;         /* the store has done a slice of it, and goes on in the next batch */
    struct bf_err refusal; /* its code is 0 if there is none */
    bf_verb_done *done;
    void *context;
    struct verb *prev, *next;
};

struct verb_queue {
    struct bf_service *service;
    char *group;
    struct verb *verbs; /* the first is under way */
    UT_hash_handle hh;
};

static struct verb *verb_of(struct bf_write *write)
{
    return BF_OWNER(write, struct verb, write);
}

static struct verb_queue *find_queue(const struct bf_service *service, const char *group)
{
    struct verb_queue *queue;
    HASH_FIND_STR(service->verbs, group, queue);
    return queue;
}

bool bf_service_submitting(const struct bf_service *service, const char *group)
{
    const struct verb_queue *queue = find_queue(service, group);
    return queue != NULL && queue->verbs->submission != NULL;
}

static void begin_verb(struct verb *verb)
{
    struct bf_service *service = verb->queue->service;
    if (verb->check != NULL && verb->check(verb, bf_service_core(service), &verb->refusal) < 0)
        verb->write.run = NULL;
    bf_writer_add(service->writer, &verb->write);
}

static void end_verb(struct bf_write *write, const struct bf_err *err)
{
    struct verb *verb = verb_of(write);
    struct verb_queue *queue = verb->queue;
    struct bf_service *service = queue->service;
    if (err == NULL && verb->refusal.code != 0)
        err = &verb->refusal;
    if (err == NULL && verb->has_more) {
        bf_writer_add(service->writer, &verb->write);
        return;
    }
    if (err == NULL && verb->apply != NULL)
        verb->apply(verb, bf_service_core(service));
    bf_service_notice(service, queue->group);
    bf_service_answer(service, err, verb->done, verb->context);

    DL_DELETE(queue->verbs, verb);
    bf_saved_group_free(&verb->saved);
    free(verb->shortened.jobs);
    free(verb->progress.templates);
    free(verb->reason);
    free(verb->detail);
    free(verb);
    if (queue->verbs != NULL) {
        begin_verb(queue->verbs);
        return;
    }
    HASH_DEL(service->verbs, queue);
    free(queue->group);
    free(queue);
}

static void add_verb(struct bf_service *service, const char *group, const struct verb *wanted)
{
    if (!bf_is_owned_id(group)) {
        struct bf_err err;
        bf_err_set(&err, BF_EMISSING, "there is nothing of that name");
        bf_service_answer(service, &err, wanted->done, wanted->context);
        free(wanted->reason);
        free(wanted->detail);
        return;
    }
    struct verb_queue *queue = find_queue(service, group);
    if (queue == NULL) {
        queue = BF_NEW(struct verb_queue);
        queue->service = service;
        queue->group = bf_strdup(group);
        HASH_ADD_KEYPTR(hh, service->verbs, queue->group, strlen(group), queue);
    }
    struct verb *verb = BF_NEW(struct verb);
    *verb = *wanted;
    verb->queue = queue;
    verb->write.done = end_verb;
    DL_APPEND(queue->verbs, verb);
    if (queue->verbs == verb)
        begin_verb(verb);
}

static int check_mounts(const struct bf_submission *submission, struct bf_err *err)
{
    for (size_t i = 0; i < submission->template_count; i++)
        for (size_t k = 0; k < submission->templates[i].mount_count; k++)
            if (submission->templates[i].mounts[k].host_path != NULL)
                return bf_fail(err, BF_EINPUT,
                               "template %zu: only the local scheduler mounts a host's path; send "
                               "the folder as a blob",
                               i);
    return 0;
}

static int check_fit(const struct bf_submission *submission, const struct bf_core *core,
                     struct bf_err *err)
{
    BF_FREE const struct bf_job **checked = bf_calloc(submission->template_count, sizeof *checked);
    for (size_t i = 0; i < submission->job_count; i++) {
        const struct bf_job *job = &submission->jobs[i];
        if (checked[job->template] != NULL && bf_same_needs(checked[job->template], job))
            continue;
        checked[job->template] = job;
        struct bf_job_needs needs;
        bf_needs_of(&submission->templates[job->template], job, &needs);
        int status = bf_core_check_fit(core, &needs, err);
        bf_record_free(&bf_needs_shape, &needs);
        if (status < 0)
            return bf_wrap(err, "job %s", job->id);
    }
    return 0;
}

static bool is_replaceable(const struct bf_core *core, const char *group, const char *id)
{
    struct bf_job_view job;
    return bf_core_view_job(core, id, &job) && bf_same(job.group, group) &&
           job.state == BF_JOB_QUEUED;
}

/* This runs on the loop, so no job can start between the look at it and its cancellation. */
static void replace_jobs(struct verb *verb, struct bf_core *core)
{
    const struct bf_submission *given = verb->submission;
    size_t first = 0;
    while (first < given->job_count && given->jobs[first].replaces == NULL)
        first++;
    if (first == given->job_count)
        return;
    struct bf_submission *kept = &verb->shortened;
    *kept = *given;
    kept->jobs = bf_calloc(given->job_count, sizeof *kept->jobs);
    kept->job_count = 0;
    BF_STRINGS left_out = {0};
    for (const struct bf_job *job = given->jobs; job < BF_PAST(given->jobs, given->job_count);
         job++) {
        if (job->replaces != NULL ? !is_replaceable(core, given->group, job->replaces)
                                  : job->after != NULL && bf_strings_has(&left_out, job->after)) {
            bf_strings_add(&left_out, job->id);
            continue;
        }
        if (job->replaces != NULL)
            bf_core_cancel_job(core, job->replaces);
        kept->jobs[kept->job_count++] = *job;
    }
    verb->submission = kept;
}

static int begin_submission(struct verb *verb, struct bf_core *core, struct bf_err *err)
{
    const struct bf_submission *submission = verb->submission;
    if (check_fit(submission, core, err) < 0)
        return -1;
    for (size_t i = 0; i < submission->cancels.count; i++) {
        struct bf_job_view job;
        if (bf_core_view_job(core, submission->cancels.items[i], &job) &&
            bf_same(job.group, submission->group))
            bf_core_cancel_job(core, submission->cancels.items[i]);
    }
    replace_jobs(verb, core);
    return 0;
}

static void store_submission(struct bf_write *write, struct bf_store *store)
{
    struct verb *verb = verb_of(write);
    bf_store_submit(store, verb->submission, &verb->saved, &verb->progress, &verb->refusal);
    verb->has_more = verb->progress.staged;
}

static void apply_submission(struct verb *verb, struct bf_core *core)
{
    bf_core_take_group(core, &verb->saved);
    if (verb->submission->reopen && verb->submission->secrets != NULL)
        bf_core_resend_secrets(core, verb->saved.id);
    if (verb->submission->reopen)
        bf_core_set_group_state(core, verb->saved.id, BF_GROUP_OPEN, NULL, NULL);
    else if (verb->submission->uncancel)
        bf_core_uncancel(core, verb->saved.id);
}

static void submit(void *scheduler, const struct bf_submission *submission, bf_verb_done *done,
                   void *context)
{
    struct bf_service *service = scheduler;
    struct bf_err err;
    if (bf_submission_check(submission, &err) < 0 ||
        (!service->local && check_mounts(submission, &err) < 0)) {
        bf_service_answer(service, &err, done, context);
        return;
    }
    add_verb(service, submission->group,
             &(struct verb){.write.run = store_submission,
                            .check = begin_submission,
                            .apply = apply_submission,
                            .submission = submission,
                            .done = done,
                            .context = context});
}

static void find_group(struct bf_write *write, struct bf_store *store)
{
    struct verb *verb = verb_of(write);
    const char *group = verb->queue->group;
    if (bf_store_find_group(store, group, &verb->saved, &verb->refusal) == 0 &&
        verb->state == BF_GROUP_OPEN && bf_store_lacks_secrets(store, group))
        bf_err_set(
            &verb->refusal, BF_ECONFLICT,
            "the secrets of %s were deleted when it stopped; send them again in a submission "
            "with \"reopen\", as `boxfleet resume` does",
            group);
}

static void apply_state(struct verb *verb, struct bf_core *core)
{
    bf_core_take_group(core, &verb->saved);
    bf_core_set_group_state(core, verb->saved.id, verb->state, verb->reason, verb->detail);
}

static void set_group_state(void *scheduler, const char *group, enum bf_group_state state,
                            const char *reason, const char *detail, bf_verb_done *done,
                            void *context)
{
    add_verb(scheduler, group,
             &(struct verb){.write.run = find_group,
                            .apply = apply_state,
                            .state = state,
                            .reason = bf_strdup(reason),
                            .detail = bf_strdup(detail),
                            .done = done,
                            .context = context});
}

static void delete_group(struct bf_write *write, struct bf_store *store)
{
    struct verb *verb = verb_of(write);
    verb->refusal.code = 0; /* it may be run again */
    verb->has_more = bf_store_remove_group(store, verb->queue->group, &verb->refusal) > 0;
}

/* The core lets go first, so that no change to the group can follow its removal. */
static int drop_group(struct verb *verb, struct bf_core *core, struct bf_err *err)
{
    const char *group = verb->queue->group;
    if (bf_core_group_busy(core, group))
        return bf_fail(err, BF_ECONFLICT, "%s still has work to do; cancel it first", group);
    verb->write.vital = bf_core_drop_group(core, group);
    return 0;
}

static void remove_group(void *scheduler, const char *group, bf_verb_done *done, void *context)
{
    add_verb(scheduler, group,
             &(struct verb){
                 .write.run = delete_group, .check = drop_group, .done = done, .context = context});
}

static char *why_waiting(void *scheduler, const char *group)
{
    struct bf_core *core = bf_service_core(scheduler);
    char *trouble = bf_core_group_busy(core, group) ? bf_service_trouble(scheduler) : NULL;
    return trouble != NULL ? trouble : bf_core_why_waiting(core, group);
}

static void hold_part(void *scheduler, const char *group, const char *part, const char *reason,
                      const char *detail)
{
    bf_core_hold_part(bf_service_core(scheduler), group, part, reason, detail);
}

static void visit_parts(void *scheduler, const char *group, bf_part_visit *visit, void *context)
{
    bf_core_visit_parts(bf_service_core(scheduler), group, visit, context);
}

struct bf_verbs bf_service_verbs(struct bf_service *service)
{
    return (struct bf_verbs){.scheduler = service,
                             .submit = submit,
                             .set_group_state = set_group_state,
                             .remove_group = remove_group,
                             .hold_part = hold_part,
                             .why_waiting = why_waiting,
                             .visit_parts = visit_parts};
}

struct cancel {
    struct bf_write write;
    struct bf_service *service;
    char *job;
    bool known;
    bf_verb_done *done;
    void *context;
};

static void find_job(struct bf_write *write, struct bf_store *store)
{
    struct cancel *cancel = BF_OWNER(write, struct cancel, write);
    cancel->known = bf_store_has_job(store, cancel->job);
}

static void cancel_job(struct bf_write *write, const struct bf_err *err)
{
    BF_FREE struct cancel *cancel = BF_OWNER(write, struct cancel, write);
    struct bf_err missing;
    bf_err_set(&missing, BF_EMISSING, "there is no job %.100s", cancel->job);
    if (err == NULL && !cancel->known)
        err = &missing;
    if (err == NULL)
        bf_core_cancel_job(bf_service_core(cancel->service), cancel->job);
    bf_service_answer(cancel->service, err, cancel->done, cancel->context);
    free(cancel->job);
}

void bf_service_cancel_job(struct bf_service *service, const char *job, bf_verb_done *done,
                           void *context)
{
    struct cancel *cancel = BF_NEW(struct cancel);
    *cancel = (struct cancel){.write = {.run = find_job, .done = cancel_job},
                              .service = service,
                              .job = bf_strdup(job),
                              .done = done,
                              .context = context};
    bf_writer_add(service->writer, &cancel->write);
}
