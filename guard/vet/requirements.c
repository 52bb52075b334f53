/* PEP 508 requirements, and pip's files of them. */
#include "guard/vet/manifests.h"

#include "base/files.h"
#include "base/text.h"
#include "base/user_text.h"
#include "guard/vet/url.h"

#include <ctype.h>
#include <string.h>

#define SPACE " \t"

enum { MAX_INCLUDED_FILES = 200 };

static bool is_archive(const char *word)
{
    return bf_ends_with(word, ".whl") || bf_ends_with(word, ".tar.gz") ||
           bf_ends_with(word, ".zip");
}

static bool is_url(const char *word)
{
    return strstr(word, "://") != NULL || bf_starts_with(word, "git+");
}

/* A URL by itself names its package only in "#egg=", or in the name of its file or repository. */
static int parse_url(const char *url, struct bf_dependency *out)
{
    out->url = bf_url_shown(url);
    const char *egg = strstr(url, "egg=");
    const char *last = egg != NULL ? egg + strlen("egg=") : bf_path_name(out->url);
    BF_FREE char *name = bf_strndup(last, strcspn(last, egg != NULL        ? "&[="
                                                        : is_archive(last) ? "-"
                                                                           : "@."));
    out->name = bf_package_name(BF_PYPI, name);
    if (out->name == NULL)
        out->name = bf_strdup(out->url);
    return 1;
}

/* text holds the comparisons, such as "(>=1, ==1.2)". Returns false if it holds anything else. */
static bool read_pin(const char *text, size_t length, struct bf_dependency *out)
{
    BF_FREE char *all = bf_strndup(text, length);
    BF_STRINGS clauses = {0};
    bf_strings_split(&clauses, all, ",()");
    for (size_t i = 0; i < clauses.count; i++) {
        const char *clause = bf_trim(clauses.items[i]);
        size_t signs = strspn(clause, "<>=!~");
        const char *version = clause + signs + strspn(clause + signs, SPACE);
        if (*clause == '\0')
            continue;
        bool is_comparison = signs == 1 ? strchr("<>", *clause) != NULL : signs > 1;
        if (!is_comparison || !isalnum((unsigned char)*version) || strpbrk(version, SPACE "<>="))
            return false;
        if (bf_starts_with(clause, "==") && strchr(version, '*') == NULL)
            bf_replace(&out->pin, version);
    }
    return true;
}

int bf_requirement_parse(const char *text, struct bf_dependency *out, struct bf_err *err)
{
    text += strspn(text, SPACE);
    size_t length = strcspn(text, SPACE "[(<>=!~;@");
    BF_FREE char *name = bf_strndup(text, length);
    BF_FREE char *word = bf_strndup(text, strcspn(text, SPACE));
    if (bf_starts_with(word, "file:"))
        return 0;
    if (is_url(name))
        return parse_url(word, out);
    if (name[0] == '.' || strchr(name, '/') != NULL || is_archive(name))
        return 0;

    out->name = bf_package_name(BF_PYPI, name);
    const char *rest = text + length + strspn(text + length, SPACE);
    if (*rest == '[' && strchr(rest, ']') != NULL)
        rest = strchr(rest, ']') + 1;
    rest += strspn(rest, SPACE);
    if (out->name != NULL && *rest == '@' && !isdigit((unsigned char)rest[1])) {
        rest += 1 + strspn(rest + 1, SPACE);
        BF_FREE char *url = bf_strndup(rest, strcspn(rest, SPACE));
        out->url = bf_url_shown(url);
        return is_url(url) && !bf_starts_with(url, "file:");
    }
    if (out->name == NULL || !read_pin(rest, strcspn(rest, ";"), out))
        return bf_fail(err, BF_EINPUT,
                       "\"%.100s\" is not a requirement; write NAME or NAME==VERSION", text);
    return 1;
}

struct requirements_reader {
    const struct bf_manifest_reader *reader;
    struct bf_strings files; /* that have been read */
    size_t bytes;
    struct bf_dependencies constraints;
};

struct requirement_place {
    const char *path;
    int line;
    bool is_constraint; /* which pins what others ask for, but asks for nothing */
};

static void read_lines(struct requirements_reader *reading, struct requirement_place place,
                       const char *text);

/* The value of "-r FILE", "-rFILE", "--requirement FILE" or "--requirement=FILE", or NULL. */
static const char *option_value(const char *line, const char *letter, const char *name)
{
    const char *given = bf_starts_with(line, name)                       ? name
                        : letter != NULL && bf_starts_with(line, letter) ? letter
                                                                         : NULL;
    return given != NULL ? line + strlen(given) + strspn(line + strlen(given), SPACE "=") : NULL;
}

static void include(struct requirements_reader *reading, struct requirement_place place,
                    const char *name, bool is_constraint)
{
    struct bf_problems *problems = reading->reader->problems;
    if (is_url(name)) {
        BF_FREE char *shown = bf_url_shown(name);
        bf_problems_warn(problems, place.path, place.line, "%s was not fetched or vetted", shown);
        return;
    }
    name += strspn(name, "\"'");
    name += bf_starts_with(name, "./") ? 2 : 0;
    int folder_length = name[0] == '/' ? 0 : (int)(bf_path_name(place.path) - place.path);
    BF_FREE char *path =
        bf_format("%.*s%.*s", folder_length, place.path, (int)strcspn(name, "\"'"), name);
    if (bf_strings_has(&reading->files, path) || reading->bytes > BF_MAX_MANIFEST_BYTES)
        return;
    BF_BUFFER text = {0};
    struct bf_err err;
    if (reading->files.count >= MAX_INCLUDED_FILES)
        bf_problems_fault(problems, place.path, place.line,
                          "more than %d files include each other; break the cycle",
                          MAX_INCLUDED_FILES);
    else if (bf_manifest_text(reading->reader, path, BF_MAX_MANIFEST_BYTES, &text, &err) < 0)
        bf_problems_fault(problems, place.path, place.line, "%s", err.msg);
    else if ((reading->bytes += text.length) > BF_MAX_MANIFEST_BYTES)
        bf_problems_fault(problems, place.path, place.line,
                          "with %s the files are past the limit of %d MiB; vet them one by one",
                          path, BF_MAX_MANIFEST_BYTES >> 20);
    else
        read_lines(reading, (struct requirement_place){path, 0, is_constraint},
                   bf_buffer_text(&text));
}

/* Ends the line before the first word that starts with mark. */
static void cut_at_word(char *line, const char *mark)
{
    char *at = strstr(line, mark);
    while (at != NULL && at > line && strchr(SPACE, at[-1]) == NULL)
        at = strstr(at + 1, mark);
    if (at != NULL)
        *at = '\0';
}

static void read_requirement(struct requirements_reader *reading, struct requirement_place place,
                             char *line)
{
    BF_DEPENDENCY dependency = {.hashed = strstr(line, "--hash") != NULL};
    cut_at_word(line, "--");
    struct bf_err err;
    int found = bf_requirement_parse(line, &dependency, &err);
    if (found < 0)
        bf_problems_fault(reading->reader->problems, place.path, place.line, "%s", err.msg);
    else if (found > 0 && !place.is_constraint)
        bf_manifest_found(reading->reader, place.path, place.line, &dependency);
    else if (found > 0)
        bf_dependencies_add(&reading->constraints, &dependency);
}

static void read_line(struct requirements_reader *reading, struct requirement_place place,
                      char *line)
{
    const char *value;
    if (line[0] != '-') {
        read_requirement(reading, place, line);
    } else if ((value = option_value(line, "-r", "--requirement"))) {
        include(reading, place, value, place.is_constraint);
    } else if ((value = option_value(line, "-c", "--constraint"))) {
        include(reading, place, value, true);
    } else if ((value = option_value(line, "-e", "--editable"))) {
        if (is_url(value))
            read_requirement(reading, place, line + (value - line));
    } else if ((value = option_value(line, "-i", "--index-url")) ||
               (value = option_value(line, "-f", "--find-links")) ||
               (value = option_value(line, NULL, "--extra-index-url"))) {
        /* Whoever wrote the file would otherwise choose who vouches for its packages. */
        BF_FREE char *shown = bf_url_shown(value);
        bf_problems_warn(reading->reader->problems, place.path, place.line,
                         "pip will also take packages from %s, which was not checked", shown);
    }
}

static void read_lines(struct requirements_reader *reading, struct requirement_place place,
                       const char *text)
{
    bf_strings_add(&reading->files, place.path);
    BF_BUFFER joined = {0};
    for (int number = 1; *text != '\0'; number++) {
        size_t length = strcspn(text, "\r\n");
        bool is_comment = text[strspn(text, SPACE)] == '#';
        bool continues = length > 0 && text[length - 1] == '\\' && !is_comment;
        if (joined.length == 0)
            place.line = number;
        bf_buffer_printf(&joined, "%s%.*s", is_comment ? " " : "", (int)(length - continues), text);
        text += length + (text[length] != '\0');
        if (continues && *text != '\0')
            continue;
        BF_FREE char *whole = bf_buffer_take(&joined);
        bf_user_text_spaces(whole);
        cut_at_word(whole, "#");
        char *line = bf_trim(whole);
        if (*line != '\0' && bf_manifest_has_room(reading->reader, place.path, place.line))
            read_line(reading, place, line);
    }
}

void bf_requirements_read(const struct bf_manifest_reader *reader, const char *path,
                          const char *text)
{
    struct requirements_reader reading = {.reader = reader, .bytes = strlen(text)};
    size_t first = reader->found->count;
    read_lines(&reading, (struct requirement_place){.path = path}, text);
    for (size_t i = first; i < reader->found->count; i++) {
        struct bf_dependency *dependency = &reader->found->items[i];
        for (size_t c = 0; c < reading.constraints.count && dependency->pin == NULL; c++)
            if (bf_same(reading.constraints.items[c].name, dependency->name))
                dependency->pin = bf_strdup(reading.constraints.items[c].pin);
    }
    bf_strings_free(&reading.files);
    bf_dependencies_free(&reading.constraints);
}
