#include "guard/vet/names.h"

#include "base/buffer.h"
#include "base/embedded.h"
#include "base/text.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>

#define LETTERS_AND_DIGITS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"

enum {
    MAX_NAME_LENGTH = 214,
    MIN_IMITATED_LENGTH = 4, /* nearly any word is one typo from some shorter name */
    MAX_LOOKALIKES = 3,
};

extern const struct bf_embedded bf_popular_names[];

const char *const bf_ecosystem_names[] = {"pypi", "npm", NULL};

int bf_ecosystem_parse(const char *text, enum bf_ecosystem *out, struct bf_err *err)
{
    for (*out = 0; *out < BF_ECOSYSTEM_COUNT; ++*out)
        if (strcasecmp(text, bf_ecosystem_names[*out]) == 0)
            return 0;
    return bf_fail(err, BF_EINPUT, "there is no ecosystem \"%s\"; use pypi or npm", text);
}

/* PEP 508 and PEP 503. */
static char *pypi_name(const char *text)
{
    size_t length = strspn(text, LETTERS_AND_DIGITS "-_.");
    if (length == 0 || text[length] != '\0' || strchr("-_.", text[0]) != NULL ||
        strchr("-_.", text[length - 1]) != NULL)
        return NULL;
    char *name = bf_calloc(length + 1, 1);
    for (char *to = name; *text != '\0'; text++) {
        if (isalnum((unsigned char)*text))
            *to++ = (char)tolower((unsigned char)*text);
        else if (to[-1] != '-')
            *to++ = '-';
    }
    return name;
}

/* npm keeps case: JSONStream and jsonstream are two packages. */
static char *npm_name(const char *text)
{
    static const char allowed[] = LETTERS_AND_DIGITS "-_.~";
    const char *last = text;
    if (text[0] == '@') {
        size_t scope = strspn(text + 1, allowed);
        if (scope == 0 || text[1 + scope] != '/')
            return NULL;
        last = text + scope + 2;
    }
    bool is_valid = last[0] != '\0' && last[0] != '.' && text[0] != '_' &&
                    last[strspn(last, allowed)] == '\0' && !bf_same(last, "-");
    return is_valid ? bf_strdup(text) : NULL;
}

char *bf_package_name(enum bf_ecosystem ecosystem, const char *text)
{
    if (strlen(text) > MAX_NAME_LENGTH)
        return NULL;
    return ecosystem == BF_PYPI ? pypi_name(text) : npm_name(text);
}

static const char *add_number(struct bf_buffer *out, const char *text)
{
    text += strspn(text, "0");
    size_t digits = strspn(text, "0123456789");
    bf_buffer_add(out, digits > 0 ? text : "0", digits > 0 ? digits : 1);
    return text + digits;
}

/* Adds "rc1" for "-preview.1" and so on. Returns NULL if no such part comes next. */
static const char *add_suffix(struct bf_buffer *out, const char *text)
{
    static const char *const spellings[][2] = {{"alpha", "a"},  {"a", "a"},        {"beta", "b"},
                                               {"b", "b"},      {"preview", "rc"}, {"pre", "rc"},
                                               {"rc", "rc"},    {"c", "rc"},       {"post", "post"},
                                               {"rev", "post"}, {"r", "post"},     {"dev", "dev"}};
    const char *word = text + strspn(text, "-_.");
    for (size_t i = 0; i < BF_COUNT(spellings); i++) {
        size_t length = strlen(spellings[i][0]);
        if (strncasecmp(word, spellings[i][0], length) != 0)
            continue;
        bf_buffer_add_text(out, spellings[i][1]);
        const char *number = word + length + strspn(word + length, "-_.");
        return add_number(out, number);
    }
    if (text[0] != '-' || !isdigit((unsigned char)text[1]))
        return NULL;
    bf_buffer_add_text(out, "post");
    return add_number(out, text + 1);
}

/* One spelling for all that PEP 440 holds equal. */
static char *pypi_version(const char *text)
{
    struct bf_buffer out = {0};
    text = add_number(&out, text + strspn(text, "vV"));
    while ((text[0] == '.' || text[0] == '!') && isdigit((unsigned char)text[1])) {
        bf_buffer_add(&out, text, 1);
        text = add_number(&out, text + 1);
    }
    while (bf_ends_with(out.data, ".0"))
        out.data[out.length -= 2] = '\0';
    for (const char *rest; (rest = add_suffix(&out, text)) != NULL;)
        text = rest;
    bf_buffer_add_text(&out, text);
    return bf_buffer_take(&out);
}

bool bf_version_matches(enum bf_ecosystem ecosystem, const char *pin, const char *release)
{
    /* What follows a plus names a build of that version, and counts only if the pin has it. */
    BF_FREE char *offered = bf_strndup(release, strcspn(release, strchr(pin, '+') ? "" : "+"));
    if (ecosystem == BF_NPM)
        return bf_same(pin, offered);
    BF_FREE char *left = pypi_version(pin);
    BF_FREE char *right = pypi_version(offered);
    return strcasecmp(left, right) == 0;
}

/* One name a line. */
static const char *popular_names(enum bf_ecosystem ecosystem)
{
    return bf_embedded_find(bf_popular_names, ecosystem == BF_PYPI ? "pypi.txt" : "npm.txt")->data;
}

bool bf_package_is_popular(enum bf_ecosystem ecosystem, const char *name)
{
    BF_FREE char *line = bf_format("\n%s\n", name);
    const char *names = popular_names(ecosystem);
    return bf_starts_with(names, line + 1) || strstr(names, line) != NULL;
}

char *bf_package_lookalikes(enum bf_ecosystem ecosystem, const char *name)
{
    if (bf_package_is_popular(ecosystem, name))
        return NULL;
    struct bf_buffer found = {0};
    size_t count = 0;
    size_t wanted = strlen(name);
    const char *line = popular_names(ecosystem);
    for (size_t length; *line != '\0' && count < MAX_LOOKALIKES; line += length + 1) {
        length = strcspn(line, "\n");
        if (length < MIN_IMITATED_LENGTH || length + 1 < wanted || length > wanted + 1)
            continue;
        /* One typo cannot change both ends of a name, which spares most of the comparisons. */
        if (tolower((unsigned char)name[0]) != tolower((unsigned char)line[0]) &&
            tolower((unsigned char)name[wanted - 1]) != tolower((unsigned char)line[length - 1]))
            continue;
        BF_FREE char *popular = bf_strndup(line, length);
        if (bf_edit_distance(name, popular) <= 1)
            bf_buffer_printf(&found, "%s%s", count++ > 0 ? " or " : "", popular);
    }
    return found.data;
}
