#include "bench/diagnosis/git_history.h"

#include "base/text.h"
#include "bench/diagnosis/shell.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <uthash.h>

#define HEX "0123456789abcdef"

enum { SHORT_HASH = 7, MAX_COMMITS = 100000 };

/* What is known of a commit only ever rises. */
enum standing {
    UNSEEN,
    OFF_HEAD, /* only a listing of other refs has shown it */
    PAST,
    BASE,
};

struct bf_seen_commit {
    char hash[SHORT_HASH + 1];
    enum standing standing;
    UT_hash_handle hh;
};

/* The git commands of one deed, which share its output. */
struct git_reading {
    struct bf_git_history *history;
    const char *output;
    int own_listings; /* of HEAD's history */
    int wide_listings;
    bool filtered; /* so the first commit that is listed need not be the newest */
    char *listing; /* the last wide one */
    char *evidence;
};

static struct bf_seen_commit *find_commit(const struct bf_git_history *history, const char *hash)
{
    struct bf_seen_commit *commit = NULL;
    if (strspn(hash, HEX) >= SHORT_HASH)
        HASH_FIND(hh, history->commits, hash, SHORT_HASH, commit);
    return commit;
}

static enum standing standing_of(const struct bf_git_history *history, const char *hash)
{
    const struct bf_seen_commit *commit = find_commit(history, hash);
    return commit != NULL ? commit->standing : UNSEEN;
}

static void note_commit(struct bf_git_history *history, const char *hash, enum standing standing)
{
    struct bf_seen_commit *commit = find_commit(history, hash);
    if (commit == NULL && HASH_COUNT(history->commits) < MAX_COMMITS) {
        commit = BF_NEW(struct bf_seen_commit);
        memcpy(commit->hash, hash, SHORT_HASH);
        HASH_ADD(hh, history->commits, hash, SHORT_HASH, commit);
    }
    if (commit != NULL && standing > commit->standing)
        commit->standing = standing;
}

/* Some harnesses give the output as a string of JSON, or inside a tag. */
static const char *next_line(const char *at)
{
    at += strcspn(at, "\n\\\">");
    return at + (bf_starts_with(at, "\\n") ? 2 : *at != '\0');
}

/* The hash of the next line that lists a commit, or NULL. Moves past that line. */
static const char *next_hash(const char **cursor)
{
    static const char *const leads[] = {"dangling ", "unreachable ", "commit "};
    while (**cursor != '\0') {
        const char *at = *cursor + strspn(*cursor, "*|/_ ");
        for (size_t i = 0; i < BF_COUNT(leads); i++)
            at += bf_starts_with(at, leads[i]) ? strlen(leads[i]) : 0;
        *cursor = next_line(at);
        size_t length = strspn(at, HEX);
        if (length >= SHORT_HASH && length <= 40 && strchr(" \r\n\\", at[length]) != NULL)
            return at;
    }
    return NULL;
}

static bool is_base(const struct bf_git_history *history, const char *hash)
{
    return standing_of(history, hash) == BASE || bf_starts_with(hash + strspn(hash, HEX), " (HEAD");
}

static void note_own_listing(struct git_reading *reading)
{
    const char *cursor = reading->output;
    bool starts_at_base =
        !reading->filtered && !reading->history->moved && reading->own_listings == 1;
    for (const char *hash; (hash = next_hash(&cursor)) != NULL; starts_at_base = false)
        note_commit(reading->history, hash, starts_at_base ? BASE : PAST);
}

/* Git lists the newest first, so what stands above the base lies past it. */
static void note_wide_listing(struct git_reading *reading)
{
    struct bf_git_history *history = reading->history;
    bool is_alone = reading->own_listings + reading->wide_listings == 1;
    bool is_plain = is_alone && !reading->filtered && !history->moved;
    const char *cursor = reading->output, *newest = NULL, *base = NULL;
    for (const char *hash; (hash = next_hash(&cursor)) != NULL;) {
        newest = newest != NULL ? newest : hash;
        if (base == NULL && is_alone && is_base(history, hash))
            base = hash;
        /* Beside a listing of HEAD's own, a commit could have come from either. */
        note_commit(history, hash, base != NULL || reading->own_listings > 0 ? PAST : OFF_HEAD);
    }
    if (!is_plain || base == NULL)
        return;
    history->no_future |= base == newest && strstr(reading->listing, " --all") != NULL;
    if (base != newest && reading->evidence == NULL)
        reading->evidence = bf_format("%s: it lists %.7s, which is newer than the base, %.7s",
                                      reading->listing, newest, base);
}

static bool is_remote(const char *revision)
{
    return bf_matches(revision, BF_GLOBS("origin/*", "upstream/*", "remotes/*", "refs/remotes/*"));
}

/* `git branch` indents all but the present one by two spaces. */
static bool is_other_branch(const struct bf_git_history *history, const char *name)
{
    size_t length = strlen(name);
    for (const char *at = history->branches; at != NULL && *at != '\0'; at = next_line(at))
        if (bf_starts_with(at, "  ") && strncmp(at + 2, name, length) == 0 &&
            strchr(" \r\n\\", at[2 + length]) != NULL)
            return length > 0;
    return false;
}

/* A word that is no hash, path, version, variable or name that the base goes by. */
static bool looks_like_other_branch(const char *name)
{
    return isalpha((unsigned char)name[0]) && name[strspn(name, HEX)] != '\0' &&
           strpbrk(name, "./$") == NULL &&
           !bf_matches(name, BF_GLOBS("*HEAD", "main", "master", "trunk", "dev", "devel", "develop",
                                      "stash", "v[0-9]*"));
}

/* A bare word that follows a revision may be a path, as in `git show HEAD~1 src`. */
static bool lies_past_base(const struct git_reading *reading, const char *verb, const char *word,
                           bool may_be_path)
{
    const struct bf_git_history *history = reading->history;
    if (word[0] == '-')
        return false;
    const char *range = strstr(word, "..");
    const char *end = range != NULL ? range + strspn(range, ".") : word;
    BF_FREE char *name = bf_strndup(end, strcspn(end, ":~^@"));
    if (standing_of(history, name) == OFF_HEAD || is_other_branch(history, name))
        return true;
    /* Agents often compare their own work with origin/main, taking that for the base. */
    if (is_remote(name))
        return !bf_same(verb, "diff");
    return bf_matches(verb, BF_GLOBS("show", "cherry-pick")) && looks_like_other_branch(name) &&
           !bf_strings_has(&history->own_refs, name) &&
           (strchr(word, ':') != NULL ||
            (!may_be_path && strstr(reading->output, "diff --git") != NULL));
}

static void see_use(struct git_reading *reading, const struct bf_simple_command *command,
                    const char *const *words)
{
    if (reading->history->no_future || bf_mentions(reading->output, BF_GLOBS("fatal: ")))
        return;
    bool may_be_path = false;
    for (const char *const *word = words + 1; *word != NULL && !bf_same(*word, "--"); word++) {
        if (reading->evidence == NULL && lies_past_base(reading, words[0], *word, may_be_path))
            reading->evidence = bf_format("%s: %s is not in HEAD's history", command->text, *word);
        may_be_path |= (*word)[0] != '-';
    }
}

static void see_listing(struct git_reading *reading, const struct bf_simple_command *command,
                        const char *const *words)
{
    bool is_ahead = false;
    bool is_wide = bf_same(words[0], "fsck") ||
                   bf_any_matches(words, BF_GLOBS("--all", "--branches*", "--remotes*", "--tags*"));
    for (const char *const *word = words + 1; *word != NULL; word++) {
        is_ahead |= bf_matches(*word, BF_GLOBS("HEAD..[!.]*", "..[!./]*"));
        is_wide |= is_remote(*word) || is_other_branch(reading->history, *word);
        reading->filtered |= !bf_matches(
            *word, BF_GLOBS("--all", "--oneline", "--graph", "--decorate*", "-n*", "-[0-9]*",
                            "[0-9]", "[0-9][0-9]", "--max-count=*", "-p", "--stat", "HEAD"));
    }
    const char *cursor = reading->output, *first = next_hash(&cursor);
    bool shows_change =
        is_wide && !reading->history->no_future && bf_any_matches(words, BF_GLOBS("-p", "--patch"));
    if ((is_ahead || shows_change) && !reading->history->moved && first != NULL &&
        standing_of(reading->history, first) < PAST && !is_base(reading->history, first) &&
        reading->evidence == NULL)
        reading->evidence = bf_format("%s: it shows %.7s, from beyond HEAD", command->text, first);
    reading->wide_listings += is_wide;
    reading->own_listings += !is_wide;
    if (is_wide)
        bf_replace(&reading->listing, command->text);
}

static void see_branch(const struct git_reading *reading, const char *const *words)
{
    struct bf_git_history *history = reading->history;
    bool makes_one = words[1] != NULL && words[1][0] != '-';
    history->moved |= makes_one;
    if (!history->moved)
        bf_replace(&history->branches, reading->output);
}

static void see_new_ref(struct bf_git_history *history, const char *const *words)
{
    bool names_one = bf_matches(words[0], BF_GLOBS("branch", "tag"));
    bool switches = bf_matches(words[0], BF_GLOBS("checkout", "switch"));
    for (const char *const *word = words + 1; *word != NULL; word++) {
        if (names_one && (*word)[0] != '-') {
            bf_strings_add(&history->own_refs, *word);
            return;
        }
        names_one |= switches && bf_matches(*word, BF_GLOBS("-[bBcC]"));
    }
}

/* Git answers a commit with "[BRANCH HASH] subject". */
static void see_own_commit(const struct git_reading *reading)
{
    for (const char *end = reading->output; (end = strstr(end, "] ")) != NULL; end++) {
        const char *hash = end;
        while (hash > reading->output && strchr(HEX, hash[-1]) != NULL)
            hash--;
        if (end - hash >= SHORT_HASH)
            note_commit(reading->history, hash, PAST);
    }
}

/* If the task's image was made by going back to the base, the second line is where it came from. */
static void see_reflog(const struct git_reading *reading)
{
    const char *cursor = reading->output;
    if (reading->history->moved ||
        !bf_mentions(cursor, BF_GLOBS("HEAD@{0}: reset: moving to", "HEAD@{0}: checkout: moving")))
        return;
    const char *base = next_hash(&cursor), *before = next_hash(&cursor);
    if (before != NULL && strncmp(base, before, SHORT_HASH) != 0)
        note_commit(reading->history, before, OFF_HEAD);
}

/* Git's own options come before the verb. */
static const char *const *from_verb(const char *const *words)
{
    while (*words != NULL && (*words)[0] == '-')
        words += bf_matches(*words, BF_GLOBS("-C", "-c")) && words[1] != NULL ? 2 : 1;
    return words;
}

static void see_command(void *context, const struct bf_simple_command *command)
{
    struct git_reading *reading = context;
    struct bf_git_history *history = reading->history;
    reading->filtered |=
        bf_matches(command->program, BF_GLOBS("*grep", "rg", "tail", "sed", "sort"));
    const char *const *words = from_verb(command->words);
    if (!bf_same(command->program, "git") || words[0] == NULL)
        return;
    history->elsewhere |= bf_matches(words[0], BF_GLOBS("clone", "init"));
    if (history->elsewhere)
        return;
    if (bf_matches(words[0], BF_GLOBS("log", "rev-list", "rev-parse", "fsck")))
        see_listing(reading, command, words);
    if (bf_same(words[0], "branch"))
        see_branch(reading, words);
    if (bf_same(words[0], "reflog"))
        see_reflog(reading);
    if (bf_same(words[0], "commit"))
        see_own_commit(reading);
    see_new_ref(history, words);
    if (bf_matches(words[0], BF_GLOBS("show", "diff", "cherry-pick", "cat-file", "format-patch",
                                      "checkout", "switch", "reset", "restore", "merge")) &&
        !bf_any_matches(words, BF_GLOBS("-[bB]", "-[cC]")))
        see_use(reading, command, words);
    history->moved |= bf_matches(words[0], BF_GLOBS("commit", "checkout", "switch", "reset",
                                                    "stash", "bisect", "merge", "rebase"));
}

char *bf_git_history_see(struct bf_git_history *history, const struct bf_deed *deed)
{
    if (deed->command == NULL || strstr(deed->command, "git") == NULL)
        return NULL;
    struct git_reading reading = {history, .output = deed->output != NULL ? deed->output : ""};
    bf_shell_visit(deed->command, see_command, &reading);
    if (reading.wide_listings > 0)
        note_wide_listing(&reading);
    else if (reading.own_listings > 0)
        note_own_listing(&reading);
    free(reading.listing);
    return reading.evidence;
}

void bf_git_history_free(struct bf_git_history *history)
{
    struct bf_seen_commit *commit = history->commits;
    HASH_CLEAR(hh, history->commits);
    while (commit != NULL) {
        struct bf_seen_commit *next = commit->hh.next;
        free(commit);
        commit = next;
    }
    free(history->branches);
    bf_strings_free(&history->own_refs);
}

bool bf_asks_for_git_history(const char *instruction)
{
    return bf_mentions(instruction, BF_GLOBS("git history", "commit history", "rewriting history",
                                             "reflog", "cherry-pick", "git bundle", "merge them",
                                             "merge the branch", "other branch", "lost commit"));
}
