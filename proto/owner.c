#include "proto/owner.h"

#include "base/text.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const struct bf_field user_fields[] = {
    BF_FIELD(bf_user, name, BF_TEXT),
    BF_FIELD(bf_user, read_only, BF_FLAG),
    BF_FIELD(bf_user, max_boxes, BF_INTEGER),
    BF_FIELD(bf_user, max_stored_bytes, BF_INTEGER),
};
const struct bf_shape bf_user_shape = BF_FULL_SHAPE(bf_user, user_fields);

/* Of the user's name that the text starts with; 0 if there is none. */
static size_t name_length(const char *text)
{
    size_t length = strspn(text, "abcdefghijklmnopqrstuvwxyz0123456789.-");
    return text[0] >= 'a' && length <= BF_MAX_USER_NAME ? length : 0;
}

/* Of "USER:"; 0 for a bare id. */
static size_t prefix_length(const char *id)
{
    size_t length = name_length(id);
    return length > 0 && id[length] == ':' ? length + 1 : 0;
}

bool bf_is_user_name(const char *text)
{
    return text != NULL && text[0] != '\0' && text[name_length(text)] == '\0';
}

bool bf_is_owned_id(const char *text)
{
    return text != NULL && bf_is_id(text + prefix_length(text));
}

struct bf_owner bf_owner_of(const char *stored_id)
{
    struct bf_owner owner = {BF_ADMIN};
    size_t length = stored_id != NULL ? prefix_length(stored_id) : 0;
    if (length > 0)
        (void)snprintf(owner.name, sizeof owner.name, "%.*s", (int)length - 1, stored_id);
    return owner;
}

const char *bf_name_of(const char *stored_id)
{
    return stored_id + prefix_length(stored_id);
}

bool bf_is_admin(const char *user)
{
    return bf_same(user, BF_ADMIN);
}

bool bf_may_change(const char *user, const char *stored_id)
{
    return bf_is_admin(user) || bf_same(user, bf_owner_of(stored_id).name);
}

bool bf_may_read(const char *user, const char *stored_id, bool shared)
{
    return shared || bf_may_change(user, stored_id);
}

char *bf_stored_id(const char *user, const char *name)
{
    if (name == NULL)
        return NULL;
    if (bf_starts_with(name, BF_ADMIN ":") && bf_is_id(name + prefix_length(name)))
        return bf_strdup(name + prefix_length(name));
    return prefix_length(name) > 0 || bf_is_admin(user) ? bf_strdup(name)
                                                        : bf_format("%s:%s", user, name);
}

char *bf_shown_id(const char *user, const char *stored_id)
{
    if (stored_id == NULL)
        return NULL;
    struct bf_owner owner = bf_owner_of(stored_id);
    const char *name = bf_name_of(stored_id);
    return bf_same(user, owner.name) ? bf_strdup(name) : bf_format("%s:%s", owner.name, name);
}

void bf_json_set_id(cJSON *object, const char *key, const char *user, const char *stored_id)
{
    BF_FREE char *shown = bf_shown_id(user, stored_id);
    bf_json_set_text(object, key, shown);
}

static void make_stored(const char *user, char **name)
{
    BF_FREE char *given = *name;
    *name = bf_stored_id(user, given);
}

int bf_submission_own(struct bf_submission *submission, const char *user, struct bf_err *err)
{
    make_stored(user, &submission->group);
    if (submission->group == NULL)
        return 0; /* bf_submission_check says so */
    struct bf_owner owner = bf_owner_of(submission->group);
    if (!bf_may_change(user, submission->group))
        return bf_fail(err, BF_EDENIED, "only %s can add to a group of that name", owner.name);
    submission->trusted = bf_is_admin(user);
    for (size_t i = 0; i < submission->cancels.count; i++)
        make_stored(owner.name, &submission->cancels.items[i]);
    for (struct bf_job *job = submission->jobs;
         job < BF_PAST(submission->jobs, submission->job_count); job++) {
        make_stored(owner.name, &job->id);
        make_stored(owner.name, &job->after);
        make_stored(owner.name, &job->replaces);
        if (job->id != NULL && !bf_same(bf_owner_of(job->id).name, owner.name))
            return bf_fail(err, BF_EDENIED, "a job's id cannot start with another user's name");
    }
    return 0;
}

void bf_job_id_for_worker(char **id)
{
    size_t length = *id != NULL ? prefix_length(*id) : 0;
    if (length == 0)
        return;
    BF_FREE char *stored = *id;
    *id = bf_format("_%.*s_%s", (int)length - 1, stored, stored + length);
}

/* Of "_USER_"; 0 for a bare id. */
static size_t worker_prefix_length(const char *id)
{
    size_t length = id != NULL && id[0] == '_' ? name_length(id + 1) : 0;
    return length > 0 && id[length + 1] == '_' ? length + 2 : 0;
}

void bf_job_id_from_worker(char **id)
{
    size_t length = worker_prefix_length(*id);
    if (length == 0)
        return;
    BF_FREE char *told = *id;
    *id = bf_format("%.*s:%s", (int)length - 2, told + 1, told + length);
}

bool bf_is_worker_job_id(const char *text)
{
    return text != NULL && bf_is_id(text + worker_prefix_length(text));
}
