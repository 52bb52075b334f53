/* `depends_on`, which gives the order in which services start. */
#include "bench/compose/reader.h"

#include "base/text.h"

/* A service that has `profiles` is not started, as in Harbor, which chooses none. */
static void add_dependency(const struct bf_compose_reader *reader, const struct bf_section *service,
                           const char *name, const struct bf_section *how, struct bf_sidecar *out)
{
    bf_compose_check_keys(how, KEYS("condition", "required", "restart"));
    int condition = bf_section_choice(
        how, "condition",
        KEYS("service_started", "service_healthy", "service_completed_successfully"),
        BF_SERVICE_STARTED);
    if (bf_compose_find(reader->out, name) != NULL)
        *BF_APPEND(out->depends_on, out->dependency_count) = (struct bf_awaited){
            .service = bf_strdup(name), .condition = (enum bf_readiness)condition};
    else if (bf_section_flag(how, "required", true))
        bf_section_fault(service, "depends_on",
                         "names %s, but no such service is started; add it, or correct the name",
                         name);
    if (condition == BF_SERVICE_COMPLETED && bf_same(name, BF_MAIN_SERVICE))
        bf_section_fault(how, "condition",
                         "waits for main to exit, which it never does; use service_started");
}

void bf_compose_read_dependencies(const struct bf_compose_reader *reader,
                                  const struct bf_section *service, struct bf_sidecar *out)
{
    const struct bf_node *node = bf_compose_items(service, "depends_on");
    BF_STRINGS names = {0};
    if (node != NULL && node->kind != BF_NODE_MAP)
        bf_section_texts(service, "depends_on", &names);
    for (size_t i = 0; i < names.count; i++)
        add_dependency(reader, service, names.items[i], &(struct bf_section){0}, out);
    for (size_t i = 0; node != NULL && node->kind == BF_NODE_MAP && i < node->count; i++) {
        struct bf_section all = bf_section_child(service, "depends_on");
        struct bf_section how = bf_section_child(&all, node->items[i].key);
        add_dependency(reader, service, node->items[i].key, &how, out);
    }
}

/* Returns the way from `from` to `goal` as "a -> b -> goal", or NULL. The caller frees it. */
static char *find_way(const struct bf_compose *compose, const char *from, const char *goal,
                      struct bf_strings *seen)
{
    const struct bf_sidecar *service = bf_compose_find(compose, from);
    bf_strings_add(seen, from);
    for (size_t i = 0; i < service->dependency_count; i++) {
        const char *next = service->depends_on[i].service;
        BF_FREE char *rest = bf_same(next, goal)          ? bf_strdup(goal)
                             : bf_strings_has(seen, next) ? NULL
                                                          : find_way(compose, next, goal, seen);
        if (rest != NULL)
            return bf_format("%s -> %s", from, rest);
    }
    return NULL;
}

void bf_compose_check_dependencies(const struct bf_compose *compose,
                                   const struct bf_section *services)
{
    for (size_t i = 0; i <= compose->sidecar_count; i++) {
        const struct bf_sidecar *service = bf_compose_service(compose, i);
        BF_STRINGS seen = {0};
        BF_FREE char *circle = find_way(compose, service->name, service->name, &seen);
        if (circle == NULL)
            continue;
        struct bf_section section = bf_section_child(services, service->name);
        bf_section_fault(&section, "depends_on",
                         "forms a cycle, %s, so none of them can start; remove one of these",
                         circle);
        return;
    }
}
