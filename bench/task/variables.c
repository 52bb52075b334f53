#include "bench/task/variables.h"

#include "base/text.h"

#include <ctype.h>
#include <string.h>

bool bf_is_variable_name(const char *text)
{
    if (*text == '\0' || isdigit((unsigned char)*text))
        return false;
    while (isalnum((unsigned char)*text) || *text == '_')
        text++;
    return *text == '\0';
}

/* A variable is plain or secret, never both. */
static void move_to(cJSON **map, cJSON *other, const char *variable, const char *value)
{
    cJSON_DeleteItemFromObjectCaseSensitive(other, variable);
    if (*map == NULL)
        *map = cJSON_CreateObject();
    bf_json_set_text(*map, variable, value);
}

void bf_variables_set_secret(struct bf_variables *variables, const char *variable, const char *name)
{
    move_to(&variables->secret, variables->plain, variable, name);
}

/* The NAME of ${NAME} or ${NAME:-default}, in a copy that *fallback points into; or NULL. */
static char *parse_reference(const char *value, const char **fallback)
{
    if (!bf_starts_with(value, "${") || strchr(value, '}') != value + strlen(value) - 1)
        return NULL;
    BF_FREE char *name = bf_strndup(value + 2, strlen(value) - 3);
    char *separator = strstr(name, ":-");
    if (separator != NULL) {
        *separator = '\0';
        *fallback = separator + 2;
    }
    return bf_is_variable_name(name) ? BF_TAKE(name) : NULL;
}

static void read_one(const struct bf_section *env, const struct bf_node *node,
                     const struct bf_strings *passed, struct bf_variables *out)
{
    if (*node->key == '\0' || strchr(node->key, '=') != NULL) {
        bf_section_fault(env, node->key,
                         "is not a valid variable name; write the name alone as the key");
        return;
    }
    const char *value = node->kind == BF_NODE_NULL ? "" : bf_section_text(env, node->key);
    if (value == NULL)
        return;
    const char *fallback = NULL;
    BF_FREE char *name = parse_reference(value, &fallback);
    if (name != NULL && (passed == NULL || bf_strings_has(passed, name)))
        bf_variables_set_secret(out, node->key, name);
    else if (name != NULL && fallback == NULL)
        bf_section_fault(env, node->key, "reads ${%s}, which was not passed; add --env %s", name,
                         name);
    else
        move_to(&out->plain, out->secret, node->key, name != NULL ? fallback : value);
}

void bf_variables_read(const struct bf_section *section, const struct bf_strings *passed,
                       struct bf_variables *out)
{
    struct bf_section env = bf_section_child(section, "env");
    if (env.map != NULL && env.map->count > BF_MAX_VARIABLES) {
        bf_section_fault(section, "env", "is past the limit of %d variables", BF_MAX_VARIABLES);
        return;
    }
    for (size_t i = 0; env.map != NULL && i < env.map->count; i++)
        read_one(&env, &env.map->items[i], passed, out);
}
