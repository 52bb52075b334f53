/* [[environment.mcp_servers]] and skills_dir, by Harbor's rules. */
#include "bench/task/mcp.h"

#include "base/buffer.h"
#include "base/text.h"
#include "bench/run/template_parts.h"
#include "bench/task/variables.h"

#include <regex.h>
#include <stdlib.h>
#include <string.h>

#define REFERENCE "\\$\\{[A-Za-z_][A-Za-z0-9_]*(:-)?\\}"

static bool matches(const char *form, const char *text)
{
    regex_t pattern;
    if (regcomp(&pattern, form, REG_EXTENDED | REG_ICASE | REG_NOSUB) != 0)
        return false;
    bool found = regexec(&pattern, text, 0, NULL, 0) == 0;
    regfree(&pattern);
    return found;
}

static bool names_a_credential(const char *name)
{
    return matches("KEY|SECRET|TOKEN($|[^S])|PASSWORD|CREDENTIAL|AUTH|^(SET-)?COOKIE$", name);
}

static void refuse_credential(const struct bf_section *headers, const char *key)
{
    bf_section_fault(headers, key,
                     "holds a credential, which every export would show; write it as "
                     "\"Bearer ${TOKEN}\", with no default, and pass --env TOKEN");
}

/* Adds ${NAME} if that was passed, or else the default. `inside` is what the braces held. */
static void add_reference(const struct bf_section *headers, const char *key, char *inside,
                          const struct bf_strings *passed, struct bf_buffer *value)
{
    char *separator = strstr(inside, ":-");
    const char *fallback = separator != NULL ? separator + 2 : NULL;
    if (separator != NULL)
        *separator = '\0';
    if (!bf_is_variable_name(inside) || (fallback != NULL && strstr(fallback, "${") != NULL))
        bf_section_fault(headers, key, "has an invalid ${; write ${NAME} or ${NAME:-default}");
    else if (fallback != NULL && *fallback != '\0' && names_a_credential(inside))
        refuse_credential(headers, key);
    else if (passed == NULL || bf_strings_has(passed, inside))
        bf_buffer_printf(value, "${%s}", inside);
    else if (fallback != NULL)
        bf_buffer_add_text(value, fallback);
    else
        bf_section_fault(headers, key, "reads ${%s}, which was not passed; add --env %s", inside,
                         inside);
}

static void read_header(const struct bf_section *headers, const char *key,
                        const struct bf_strings *passed, struct bf_mcp_server *server)
{
    static const char only_references[] =
        "^[ \t]*(([A-Za-z]+[ \t]+)?" REFERENCE "([ \t:-]*" REFERENCE ")*)?[ \t]*$";
    const char *rest = bf_section_text(headers, key);
    if (rest == NULL)
        return;
    if (!matches("^[A-Za-z0-9!#$%&'*+.^_`|~-]+$", key) || strpbrk(rest, "\r\n") != NULL) {
        bf_section_fault(headers, key,
                         "is not a valid HTTP header; give a name and one line of text");
        return;
    }
    if (names_a_credential(key) && !matches(only_references, rest)) {
        refuse_credential(headers, key);
        return;
    }
    BF_BUFFER value = {0};
    for (const char *start; (start = strstr(rest, "${")) != NULL;) {
        const char *end = strchr(start, '}');
        BF_FREE char *inside = bf_strndup(start + 2, end != NULL ? (size_t)(end - start) - 2 : 0);
        bf_buffer_add(&value, rest, (size_t)(start - rest));
        add_reference(headers, key, inside, passed, &value);
        rest = end != NULL ? end + 1 : "";
    }
    bf_buffer_add_text(&value, rest);
    bf_map_set(&server->headers, key, bf_buffer_text(&value));
}

static char *read_needed(const struct bf_section *section, const char *key, const char *user)
{
    const char *text = bf_section_text(section, key);
    if (text == NULL || *text == '\0')
        bf_section_fault(section, key, "is missing; every %s server needs one", user);
    return bf_strdup(text);
}

static void read_server(const struct bf_section *section, const struct bf_strings *passed,
                        struct bf_mcp_server *out)
{
    static const char *const keys[] = {"name", "transport", "url", "command",
                                       "args", "headers",   NULL};
    static const char *const transports[] = {"stdio", "streamable-http", "sse", "http", NULL};
    enum { STDIO, STREAMABLE, SSE, HTTP };
    bf_section_warn_unknown(section, keys);
    out->name = read_needed(section, "name", "MCP");
    int transport = bf_section_choice(section, "transport", transports, SSE);
    out->transport = bf_strdup(transports[transport == HTTP ? STREAMABLE : transport]);
    struct bf_section headers = bf_section_child(section, "headers");
    size_t header_count = headers.map != NULL ? headers.map->count : 0;
    if (transport == STDIO) {
        out->command = read_needed(section, "command", out->transport);
        bf_section_texts(section, "args", &out->args);
        if (header_count > 0)
            bf_section_fault(section, "headers", "is only for HTTP servers; remove it");
        return;
    }
    out->url = read_needed(section, "url", out->transport);
    if (header_count > BF_MAX_MCP_HEADERS) {
        bf_section_fault(section, "headers", "is past the limit of %d", BF_MAX_MCP_HEADERS);
        return;
    }
    for (size_t i = 0; i < header_count; i++)
        read_header(&headers, headers.map->items[i].key, passed, out);
}

/* A later server replaces an earlier one of the same name. */
static bool is_replaced(const struct bf_node *list, size_t index)
{
    const char *name = bf_node_text(&list->items[index], "name");
    for (size_t i = index + 1; name != NULL && i < list->count; i++) {
        if (bf_same(bf_node_text(&list->items[i], "name"), name))
            return true;
    }
    return false;
}

void bf_task_read_mcp(const struct bf_section *environment, const struct bf_strings *passed,
                      struct bf_environment *out)
{
    const char *skills = bf_section_text(environment, "skills_dir");
    if (skills != NULL && *skills != '\0')
        out->skills_dir = bf_strdup(skills);
    if (out->skills_dir != NULL && out->skills_dir[0] != '/')
        bf_section_fault(environment, "skills_dir", "must be an absolute path in the image");

    const struct bf_node *list = bf_section_list(environment, "mcp_servers");
    if (list->count > BF_MAX_MCP_SERVERS) {
        bf_section_fault(environment, "mcp_servers", "is past the limit of %d servers",
                         BF_MAX_MCP_SERVERS);
        return;
    }
    for (size_t i = 0; i < list->count; i++) {
        struct bf_section server = bf_section_item(environment, list, i);
        if (server.map != NULL && !is_replaced(list, i))
            read_server(&server, passed, BF_APPEND(out->mcp_servers, out->mcp_server_count));
    }
}
