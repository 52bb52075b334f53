#include "worker/sandbox/sandbox.h"

#include "base/log.h"
#include "base/text.h"

#include <stdatomic.h>
#include <stdlib.h>

static const struct bf_field facts_fields[] = {
    BF_FIELD(bf_engine_facts, product, BF_TEXT),
    BF_FIELD(bf_engine_facts, arch, BF_TEXT),
    BF_FIELD(bf_engine_facts, root, BF_TEXT),
    BF_FIELD(bf_engine_facts, image_root, BF_TEXT),
    BF_FIELD(bf_engine_facts, cgroup_driver, BF_TEXT),
    BF_FIELD(bf_engine_facts, cgroup_version, BF_INTEGER),
    BF_FIELD(bf_engine_facts, cpus, BF_INTEGER),
    BF_FIELD(bf_engine_facts, memory_bytes, BF_INTEGER),
    BF_FIELD(bf_engine_facts, rootless, BF_FLAG),
    BF_FIELD(bf_engine_facts, unenforced, BF_TEXTS),
};
const struct bf_shape bf_engine_facts_shape = BF_FULL_SHAPE(bf_engine_facts, facts_fields);

static const struct bf_field health_fields[] = {
    {"Test", BF_TEXTS, .offset = offsetof(struct bf_image_health, test)},
    {"Interval", BF_NUMBER, .offset = offsetof(struct bf_image_health, interval_ns)},
    {"Timeout", BF_NUMBER, .offset = offsetof(struct bf_image_health, timeout_ns)},
    {"StartPeriod", BF_NUMBER, .offset = offsetof(struct bf_image_health, start_period_ns)},
    {"Retries", BF_INTEGER, .offset = offsetof(struct bf_image_health, retries)},
};
static const struct bf_shape health_shape = BF_SHAPE(bf_image_health, health_fields);

/* The keys are those of the OCI's image format. */
static const struct bf_field config_fields[] = {
    {"User", BF_TEXT, .offset = offsetof(struct bf_image_config, user)},
    {"WorkingDir", BF_TEXT, .offset = offsetof(struct bf_image_config, dir)},
    {"Env", BF_TEXTS, .offset = offsetof(struct bf_image_config, env)},
    {"Entrypoint", BF_TEXTS, .offset = offsetof(struct bf_image_config, entrypoint)},
    {"Cmd", BF_TEXTS, .offset = offsetof(struct bf_image_config, command)},
    {"Shell", BF_TEXTS, .offset = offsetof(struct bf_image_config, shell)},
    {"Healthcheck", BF_RECORD, offsetof(struct bf_image_config, health), .detail = &health_shape},
    {"Labels", BF_MAP, .offset = offsetof(struct bf_image_config, labels)},
};
const struct bf_shape bf_image_config_shape = BF_SHAPE(bf_image_config, config_fields);

static const struct bf_field image_fields[] = {
    BF_FIELD(bf_image_facts, id, BF_TEXT),
    BF_FIELD(bf_image_facts, config_id, BF_TEXT),
    BF_FIELD(bf_image_facts, arch, BF_TEXT),
    BF_FIELD_OF(bf_image_facts, config, BF_RECORD, &bf_image_config_shape),
    BF_FIELD(bf_image_facts, layers, BF_TEXTS),
    BF_FIELD(bf_image_facts, tags, BF_TEXTS),
    BF_FIELD(bf_image_facts, bytes, BF_INTEGER),
    BF_FIELD(bf_image_facts, from_registry, BF_FLAG),
};
const struct bf_shape bf_image_facts_shape = BF_SHAPE(bf_image_facts, image_fields);

void bf_image_facts_free(struct bf_image_facts *facts)
{
    bf_record_free(&bf_image_facts_shape, facts);
}

const char *bf_image_id(const struct bf_image_facts *facts)
{
    return facts->config_id != NULL ? facts->config_id : facts->id;
}

void bf_sandbox_list_free(struct bf_sandbox_list *list)
{
    for (size_t i = 0; i < list->count; i++) {
        free(list->items[i].id);
        free(list->items[i].job);
    }
    free(list->items);
}

static bool is_root(const char *user)
{
    BF_STRINGS parts = {0};
    bf_strings_split(&parts, user != NULL ? user : "", ":");
    for (size_t i = 0; i < parts.count; i++) {
        if (!bf_same(parts.items[i], "root") && !bf_same(parts.items[i], "0"))
            return false;
    }
    return true;
}

const char *bf_other_user(const struct bf_template *template, const struct bf_image_config *image)
{
    const char *user = template->user != NULL ? template->user : image->user;
    for (size_t i = 0; is_root(user) && i < template->step_count; i++)
        user = template->steps[i].user;
    return is_root(user) ? NULL : user;
}

void bf_engine_drop(struct bf_engine **engine)
{
    if (*engine == NULL)
        return;
    (*engine)->close(*engine);
    free((*engine)->facts.summary);
    free((*engine)->facts.parent_cgroup);
    free((*engine)->facts.networkless);
    bf_record_free(&bf_engine_facts_shape, &(*engine)->facts);
    free(BF_TAKE(*engine));
}

bool bf_engine_limits_are_watched(const struct bf_engine_facts *facts)
{
    return facts->unenforced.count > (bf_strings_has(&facts->unenforced, "swap") ? 1 : 0);
}

void bf_engine_warn_of_limits(const struct bf_engine *engine, const struct bf_strings *unenforced)
{
    BF_FREE char *names = bf_strings_join(unenforced, ", ");
    if (unenforced->count > 0)
        bf_log(BF_WARNING, "%s cannot enforce a box's limits on %s%s; %s", engine->facts.product,
               names,
               bf_engine_limits_are_watched(&engine->facts) ? ", so they are only watched" : "",
               engine->facts.limits_cure);
}

void bf_engine_warn_of_dropped_limits(const struct bf_engine *engine,
                                      const struct bf_cgroup *cgroup)
{
    static atomic_flag looked = ATOMIC_FLAG_INIT;
    if (bf_strings_has(&engine->facts.unenforced, "memory") || atomic_flag_test_and_set(&looked))
        return;
    BF_STRINGS unset = {0};
    if (!bf_cgroup_unset_limits(cgroup, bf_machine_has_swap(), &unset))
        bf_log(BF_WARNING, "a box's cgroup is not visible, so its usage is not measured, and an "
                           "out-of-memory kill looks like any other kill; see `boxfleet doctor`");
    else if (unset.count > engine->facts.unenforced.count)
        bf_engine_warn_of_limits(engine, &unset);
}
