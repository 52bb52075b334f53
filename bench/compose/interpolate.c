#include "bench/compose/interpolate.h"

#include "base/buffer.h"
#include "base/text.h"
#include "bench/run/template_parts.h"

#include <ctype.h>
#include <string.h>

/* In a text, a secret is a mark with its name. The worker replaces that. */
#define MARK_FORMAT BF_SECRET_MARK "%s}}"

struct expansion {
    struct bf_interpolator *interpolator;
    const struct bf_variables *weaker;
    const char *at;
    int line;
    struct bf_buffer text;
};

struct variable_value {
    const char *plain;
    const char *secret;
};

void bf_interpolator_free(struct bf_interpolator *interpolator)
{
    bf_variables_free(&interpolator->values);
    bf_json_drop(&interpolator->warned);
}

void bf_variables_set(struct bf_variables *variables, const char *name, const char *value,
                      bool secret)
{
    bf_map_set(secret ? &variables->secret : &variables->plain, name, value);
    cJSON_DeleteItemFromObjectCaseSensitive(secret ? variables->plain : variables->secret, name);
}

void bf_variables_merge(struct bf_variables *under, const struct bf_variables *over)
{
    bf_variables_apply(over, &under->plain, &under->secret);
}

bool bf_variables_have_room(const struct bf_variables *variables,
                            const struct bf_interpolator *interpolator, int line)
{
    if (cJSON_GetArraySize(variables->plain) + cJSON_GetArraySize(variables->secret) <
        BF_COMPOSE_MAX_VARIABLES)
        return true;
    bf_problems_fault(interpolator->problems, interpolator->file, line,
                      "past the limit of %d variables", BF_COMPOSE_MAX_VARIABLES);
    return false;
}

static struct variable_value look_up(const struct bf_variables *variables, const char *name)
{
    if (variables == NULL)
        return (struct variable_value){0};
    return (struct variable_value){bf_json_text(variables->plain, name),
                                   bf_json_text(variables->secret, name)};
}

static bool is_set(struct variable_value value)
{
    return value.plain != NULL || value.secret != NULL;
}

static void warn_unset(struct bf_interpolator *interpolator, const char *name, int line)
{
    /* Harbor's old default file names these, whether or not Harbor sets them. */
    if (bf_same(name, "TEST_DIR") || bf_same(name, "CPUS") || bf_same(name, "MEMORY") ||
        bf_json_get(interpolator->warned, name) != NULL ||
        interpolator->problems->warnings >= BF_MAX_PROBLEMS)
        return;
    bf_map_set(&interpolator->warned, name, "");
    bf_problems_warn(interpolator->problems, interpolator->file, line,
                     "%s was not passed, and so has no value; if the task needs it, add --env %s",
                     name, name);
}

#define FAULT(expansion, ...)                                                                      \
    bf_problems_fault((expansion)->interpolator->problems, (expansion)->interpolator->file,        \
                      (expansion)->line, __VA_ARGS__)

static int add_value(struct expansion *expansion, const char *name, struct variable_value value)
{
    enum { COST_OF_A_LOOK_UP = 64 };
    struct bf_interpolator *interpolator = expansion->interpolator;
    interpolator->filled += COST_OF_A_LOOK_UP + (value.plain != NULL ? strlen(value.plain) : 0);
    if (interpolator->filled > BF_COMPOSE_MAX_FILLED)
        return FAULT(expansion, "past the limit of %d MiB that variables may bring in",
                     BF_COMPOSE_MAX_FILLED >> 20);
    if (value.secret != NULL) {
        bf_buffer_printf(&expansion->text, MARK_FORMAT, value.secret);
    } else if (value.plain != NULL) {
        bf_buffer_add_text(&expansion->text, value.plain);
    } else {
        warn_unset(interpolator, name, expansion->line);
    }
    return 0;
}

static size_t name_length(const char *text)
{
    size_t length = 0;
    while (isalnum((unsigned char)text[length]) || text[length] == '_')
        length++;
    return isdigit((unsigned char)*text) ? 0 : length;
}

static int expand(struct expansion *expansion, int depth, bool used);

/* Reads from the end of the name in ${NAME...} to past its brace. */
static int expand_braces(struct expansion *expansion, const char *name, struct variable_value value,
                         int depth, bool used)
{
    bool empty_is_unset = *expansion->at == ':';
    char sign = expansion->at[empty_is_unset];
    if (*name == '\0' || sign == '\0' || strchr(empty_is_unset ? "-?+" : "-?+}", sign) == NULL)
        return FAULT(expansion,
                     "a ${ is not followed by a variable name; write ${NAME} or ${NAME:-default}, "
                     "or $$ for a dollar sign that is meant for a shell");
    if (depth >= BF_COMPOSE_MAX_NESTING)
        return FAULT(expansion, "past the limit of %d variables inside each other",
                     BF_COMPOSE_MAX_NESTING);
    expansion->at += empty_is_unset + 1;
    if (sign == '}')
        return used ? add_value(expansion, name, value) : 0;

    bool has_value = is_set(value) && !(empty_is_unset && bf_same(value.plain, ""));
    if (used && sign == '?' && !has_value)
        return FAULT(expansion, "%s is required, and was not passed; add --env %s", name, name);
    if (expand(expansion, depth + 1, used && (sign == '+' ? has_value : !has_value)) < 0)
        return -1;
    return used && sign != '+' && has_value ? add_value(expansion, name, value) : 0;
}

/* Reads from past a dollar sign. */
static int expand_variable(struct expansion *expansion, int depth, bool used)
{
    bool braced = *expansion->at == '{';
    BF_FREE char *name = bf_strndup(expansion->at + braced, name_length(expansion->at + braced));
    expansion->at += braced + strlen(name);
    struct variable_value value = look_up(&expansion->interpolator->values, name);
    if (!is_set(value))
        value = look_up(expansion->weaker, name);
    if (braced)
        return expand_braces(expansion, name, value, depth, used);
    return used ? add_value(expansion, name, value) : 0;
}

/* Reads to the end of the text or, inside a variable, past its closing brace. A default that is not
 * used is only skipped. */
static int expand(struct expansion *expansion, int depth, bool used)
{
    for (size_t open = 0; *expansion->at != '\0';) {
        char letter = *expansion->at++;
        if (letter == '$' && (*expansion->at == '{' || name_length(expansion->at) > 0)) {
            if (expand_variable(expansion, depth, used) < 0)
                return -1;
            continue;
        }
        expansion->at += letter == '$' && *expansion->at == '$';
        open += letter == '{';
        if (letter == '}' && depth > 0 && open-- == 0)
            return 0;
        if (used)
            bf_buffer_add(&expansion->text, &letter, 1);
    }
    return depth == 0 ? 0 : FAULT(expansion, "a ${ is never closed; add its }");
}

static char *interpolate(struct expansion expansion)
{
    if (expansion.interpolator->filled > BF_COMPOSE_MAX_FILLED)
        return NULL;
    int status = expand(&expansion, 0, true);
    BF_FREE char *text = bf_buffer_take(&expansion.text);
    return status < 0 ? NULL : BF_TAKE(text);
}

/* Only the names of --env count, since a task could also write a mark itself. */
static void find_secrets(const struct bf_interpolator *interpolator, const char *text,
                         struct bf_strings *names)
{
    const struct bf_strings *passed = interpolator->passed;
    for (size_t i = 0; i < passed->count && strstr(text, BF_SECRET_MARK) != NULL; i++) {
        BF_FREE char *mark = bf_format(MARK_FORMAT, passed->items[i]);
        if (strstr(text, mark) != NULL)
            bf_strings_add(names, passed->items[i]);
    }
}

char *bf_interpolate(struct bf_interpolator *interpolator, const char *text, int line)
{
    BF_FREE char *filled =
        interpolate((struct expansion){.interpolator = interpolator, .at = text, .line = line});
    BF_STRINGS secrets = {0};
    if (filled != NULL)
        find_secrets(interpolator, filled, &secrets);
    if (secrets.count == 0)
        return BF_TAKE(filled);
    bf_problems_fault(interpolator->problems, interpolator->file, line,
                      "%s comes from --env, whose values are secrets, and a secret can only be in "
                      "a variable under environment; give it a variable there, and read that in "
                      "the service",
                      secrets.items[0]);
    return NULL;
}

static void set_marked(const struct bf_interpolator *interpolator, const char *name,
                       const char *text, struct bf_variables *out)
{
    BF_STRINGS secrets = {0};
    find_secrets(interpolator, text, &secrets);
    bf_variables_set(out, name, text, false);
    for (size_t i = 0; i < secrets.count; i++) {
        BF_FREE char *mark = bf_format(MARK_FORMAT, secrets.items[i]);
        bf_variables_set(out, bf_same(text, mark) ? name : mark, secrets.items[i], true);
    }
}

void bf_interpolate_variable(struct bf_interpolator *interpolator, const char *text, int line,
                             const struct bf_variables *weaker, const char *name,
                             struct bf_variables *out)
{
    BF_FREE char *value = interpolate((struct expansion){
        .interpolator = interpolator, .weaker = weaker, .at = text, .line = line});
    if (value != NULL)
        set_marked(interpolator, name, value, out);
}

void bf_pass_variable(struct bf_interpolator *interpolator, const char *name, int line,
                      struct bf_variables *out)
{
    struct variable_value value = look_up(&interpolator->values, name);
    if (value.secret != NULL)
        bf_variables_set(out, name, value.secret, true);
    else if (value.plain != NULL)
        set_marked(interpolator, name, value.plain, out);
    else
        warn_unset(interpolator, name, line);
}
