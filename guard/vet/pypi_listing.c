#include "guard/vet/listing.h"

#include "base/buffer.h"
#include "base/files.h"
#include "base/text.h"
#include "base/units.h"

#include <ctype.h>
#include <curl/curl.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define SPACE " \t\r\n"

/* The part after the project's name, which in a source archive may itself hold dashes. */
static const char *after_project(const char *project, const char *file_name)
{
    for (const char *dash = file_name; (dash = strchr(dash, '-')) != NULL; dash++) {
        BF_FREE char *head = bf_strndup(file_name, (size_t)(dash - file_name));
        BF_FREE char *name = bf_package_name(BF_PYPI, head);
        if (bf_same(name, project))
            return dash + 1;
    }
    return NULL;
}

/* NULL if it is no release of this project, which is how pip judges it too. */
static char *version_of(const char *project, const char *file_name)
{
    static const char *const archives[] = {".tar.gz", ".zip",    ".tar.bz2",
                                           ".tgz",    ".tar.xz", ".tar"};
    const char *rest = after_project(project, file_name);
    if (rest == NULL || strchr(file_name, '/') != NULL)
        return NULL;
    if (bf_ends_with(rest, ".whl") || bf_ends_with(rest, ".egg"))
        return bf_strndup(rest, strcspn(rest, "-"));
    for (size_t i = 0; i < BF_COUNT(archives); i++)
        if (bf_ends_with(rest, archives[i]))
            return bf_strndup(rest, strlen(rest) - strlen(archives[i]));
    return NULL;
}

static struct bf_listed_file *add_file(struct bf_listing *listing, const char *project,
                                       const char *name, const char *link, const char *uploaded)
{
    char *version = name != NULL && link != NULL ? version_of(project, name) : NULL;
    if (version == NULL)
        return NULL;
    struct bf_listed_file *file = BF_APPEND(listing->files, listing->count);
    file->name = bf_strdup(name);
    file->link = bf_strndup(link, strcspn(link, "#"));
    file->version = version;
    const char *fragment = strchr(link, '#');
    if (fragment != NULL && (bf_starts_with(fragment, "#sha") || bf_starts_with(fragment, "#md5=")))
        file->hash = bf_strndup(fragment + 1, strcspn(fragment + 1, "&"));
    struct bf_err ignored;
    if (uploaded != NULL)
        bf_parse_time(uploaded, &file->uploaded_at, &ignored);
    return file;
}

static bool is_set(const cJSON *value)
{
    return value != NULL && !cJSON_IsFalse(value) && !cJSON_IsNull(value);
}

static void read_json_file(struct bf_listing *listing, const char *project, const cJSON *item)
{
    static const char *const algorithms[] = {"md5", "sha1", "sha384", "sha512", "sha256"};
    struct bf_listed_file *file =
        add_file(listing, project, bf_json_text(item, "filename"), bf_json_text(item, "url"),
                 bf_json_text(item, "upload-time"));
    if (file == NULL)
        return;
    for (size_t i = 0; i < BF_COUNT(algorithms); i++) {
        const char *hex = bf_json_text(bf_json_get(item, "hashes"), algorithms[i]);
        if (hex == NULL)
            continue;
        free(file->hash);
        file->hash = bf_format("%s=%s", algorithms[i], hex);
    }
    const cJSON *yanked = bf_json_get(item, "yanked");
    if (is_set(yanked))
        file->withdrawn = bf_strdup(cJSON_IsString(yanked) ? yanked->valuestring : "");
    file->requires_python = bf_strdup(bf_json_text(item, "requires-python"));
    file->has_metadata = is_set(bf_json_get(item, "core-metadata")) ||
                         is_set(bf_json_get(item, "dist-info-metadata"));
}

static int read_json(const char *project, const char *text, size_t length,
                     struct bf_listing *listing, struct bf_err *err)
{
    BF_JSON *page = bf_json_parse(text, length, err);
    const cJSON *files = bf_json_get(page, "files");
    if (!cJSON_IsArray(files))
        return bf_fail(err, BF_EUNREACHABLE, "its answer is not a project's page");
    const cJSON *item;
    cJSON_ArrayForEach(item, files)
        read_json_file(listing, project, item);
    const char *status = bf_json_text(bf_json_get(page, "project-status"), "status");
    if (!bf_same(status, "active"))
        listing->status = bf_strdup(status);
    return 0;
}

/* Returns the length of the entity that text starts with, or 0. Those past ASCII stay as they are.
 */
static size_t read_entity(const char *text, char *character)
{
    static const char *const named[][2] = {
        {"&amp;", "&"}, {"&lt;", "<"}, {"&gt;", ">"}, {"&quot;", "\""}, {"&apos;", "'"}};
    for (size_t i = 0; i < BF_COUNT(named); i++) {
        if (bf_starts_with(text, named[i][0])) {
            *character = named[i][1][0];
            return strlen(named[i][0]);
        }
    }
    if (text[1] != '#')
        return 0;
    bool is_hex = text[2] == 'x' || text[2] == 'X';
    const char *digits = text + 2 + is_hex;
    size_t count = strspn(digits, is_hex ? "0123456789abcdefABCDEF" : "0123456789");
    long code = digits[count] == ';' ? strtol(digits, NULL, is_hex ? 16 : 10) : 0;
    if (code <= 0 || code > '~')
        return 0;
    *character = (char)code;
    return (size_t)(digits - text) + count + 1;
}

static char *decode_entities(const char *text, size_t length)
{
    struct bf_buffer out = {0};
    for (const char *end = text + length; text < end;) {
        char character = *text;
        size_t taken = character == '&' ? read_entity(text, &character) : 0;
        bf_buffer_add(&out, &character, 1);
        text += taken > 0 ? taken : 1;
    }
    return bf_buffer_take(&out);
}

/* Reads a tag's attributes into an object, and returns where the tag ends. */
static const char *read_attributes(const char *at, cJSON *attributes)
{
    while (*(at += strspn(at, SPACE "/=")) != '\0' && *at != '>') {
        size_t length = strcspn(at, SPACE "/=>");
        BF_FREE char *name = bf_strndup(at, length);
        at += length + strspn(at + length, SPACE);
        const char *value = at;
        length = 0;
        if (*at == '=') {
            at += 1 + strspn(at + 1, SPACE);
            bool is_quoted = *at == '"' || *at == '\'';
            value = at + is_quoted;
            length = strcspn(value, !is_quoted ? SPACE ">" : *at == '"' ? "\"" : "'");
            at = value + length + (is_quoted && value[length] != '\0');
        }
        BF_FREE char *decoded = decode_entities(value, length);
        cJSON_AddStringToObject(attributes, name, decoded);
    }
    return at;
}

/* HTML's names ignore case. */
static const char *attribute(const cJSON *attributes, const char *name)
{
    return cJSON_GetStringValue(cJSON_GetObjectItem(attributes, name));
}

static void read_anchor(struct bf_listing *listing, const char *project, const cJSON *attributes)
{
    const char *link = attribute(attributes, "href");
    if (link == NULL)
        return;
    BF_FREE char *path = bf_strndup(link, strcspn(link, "?#"));
    char *name = curl_easy_unescape(NULL, bf_path_name(path), 0, NULL);
    struct bf_listed_file *file =
        add_file(listing, project, name, link, attribute(attributes, "data-upload-time"));
    curl_free(name);
    if (file == NULL)
        return;
    file->withdrawn = bf_strdup(attribute(attributes, "data-yanked"));
    file->requires_python = bf_strdup(attribute(attributes, "data-requires-python"));
    file->has_metadata = attribute(attributes, "data-core-metadata") != NULL ||
                         attribute(attributes, "data-dist-info-metadata") != NULL;
}

static void read_html(const char *project, const char *text, struct bf_listing *listing)
{
    while ((text = strchr(text, '<')) != NULL) {
        text++;
        if (tolower((unsigned char)text[0]) != 'a' || !isspace((unsigned char)text[1]))
            continue;
        BF_JSON *attributes = cJSON_CreateObject();
        text = read_attributes(text + 1, attributes);
        read_anchor(listing, project, attributes);
    }
}

/* The latest is the one that was uploaded last or, without times, the highest by its numbers. */
static void find_first_and_latest(struct bf_listing *listing)
{
    const struct bf_listed_file *latest = NULL;
    for (size_t i = 0; i < listing->count; i++) {
        const struct bf_listed_file *file = &listing->files[i];
        if (file->uploaded_at > 0 &&
            (listing->created_at == 0 || file->uploaded_at < listing->created_at))
            listing->created_at = file->uploaded_at;
        if (latest == NULL || file->uploaded_at > latest->uploaded_at ||
            (file->uploaded_at == latest->uploaded_at &&
             strverscmp(file->version, latest->version) > 0))
            latest = file;
    }
    listing->latest = latest != NULL ? bf_strdup(latest->version) : NULL;
}

/* A project with no files has a page that is blank or names it. A login page is neither. */
static bool is_other_page(const char *project, const char *html)
{
    BF_BUFFER words = {0};
    for (bool in_tag = false; *html != '\0'; html++) {
        if (*html == '<' || *html == '>')
            in_tag = *html == '<';
        else if (!in_tag && isalnum((unsigned char)*html))
            bf_buffer_add(&words, html, 1);
    }
    BF_STRINGS parts = {0};
    bf_strings_split(&parts, project, "-");
    BF_FREE char *name = bf_strings_join(&parts, "");
    return words.length > 0 && strcasestr(words.data, name) == NULL;
}

int bf_pypi_listing_parse(const char *name, const char *text, size_t length,
                          struct bf_listing *listing, struct bf_err *err)
{
    if (text[strspn(text, SPACE)] != '{') {
        read_html(name, text, listing);
        if (listing->count == 0 && is_other_page(name, text))
            return bf_fail(err, BF_EUNREACHABLE, "its answer is not a project's page");
    } else if (read_json(name, text, length, listing, err) < 0) {
        return -1;
    }
    find_first_and_latest(listing);
    return 0;
}

enum bf_source bf_pypi_metadata_source(const char *text)
{
    static const char *const signs[] = {"source", "repo",      "code",  "git",
                                        "sr.ht",  "bitbucket", "//hg.", "launchpad"};
    if (strcasestr(text, "Metadata-Version:") == NULL)
        return BF_SOURCE_UNKNOWN;
    /* The description follows the first empty line. */
    for (size_t length; (length = strcspn(text, "\r\n")) > 0;) {
        BF_FREE char *line = bf_strndup(text, length);
        bool is_link = strncasecmp(line, "Project-URL:", strlen("Project-URL:")) == 0 ||
                       strncasecmp(line, "Home-page:", strlen("Home-page:")) == 0 ||
                       strncasecmp(line, "Download-URL:", strlen("Download-URL:")) == 0;
        for (size_t i = 0; is_link && i < BF_COUNT(signs); i++)
            if (strcasestr(line, signs[i]) != NULL)
                return BF_SOURCE_NAMED;
        text += length + (text[length] == '\r');
        text += *text == '\n';
    }
    return BF_SOURCE_NONE;
}
