#include "guard/vet/verdict.h"

#include "base/text.h"

#define DAY_MS ((int64_t)24 * 3600 * 1000)

enum { MIN_AGE_DAYS = 90, YEAR_DAYS = 365, LONG_YEARS = 4, MANY_RELEASES = 10 };

const char *const bf_vet_level_names[] = {"ok", "warn", "refuse"};

BF_PRINTF(3)
static void note(struct bf_vet_verdict *verdict, enum bf_vet_level level, const char *fmt, ...)
{
    va_list args;
    va_start(args, fmt);
    BF_FREE char *reason = bf_vformat(fmt, args);
    va_end(args);
    bf_strings_add(&verdict->reasons, reason);
    if (level > verdict->level)
        verdict->level = level;
}

/* An imitation is reported and taken down long before it has such a past. */
static bool is_established(const struct bf_listing *listing, int64_t days)
{
    BF_STRINGS releases = {0};
    for (size_t i = 0; i < listing->count && releases.count < MANY_RELEASES; i++)
        if (!bf_strings_has(&releases, listing->files[i].version))
            bf_strings_add(&releases, listing->files[i].version);
    if (listing->created_at == 0)
        return releases.count >= MANY_RELEASES;
    return (days >= YEAR_DAYS && releases.count >= MANY_RELEASES) ||
           (days >= (int64_t)LONG_YEARS * YEAR_DAYS && releases.count > 1);
}

/* The signs of a name that was invented, or registered to catch one. */
static void judge_name(enum bf_ecosystem ecosystem, const char *name,
                       const struct bf_listing *listing, int64_t now_ms,
                       struct bf_vet_verdict *verdict)
{
    int64_t days = now_ms > listing->created_at ? (now_ms - listing->created_at) / DAY_MS : 0;
    if (listing->count == 0)
        note(verdict, BF_VET_REFUSE, "it does not exist on the index");
    else if (listing->created_at > 0 && days < MIN_AGE_DAYS)
        note(verdict, BF_VET_WARN, "it is new: %lld day%s old, under %d days", (long long)days,
             bf_plural((size_t)days), MIN_AGE_DAYS);
    BF_FREE char *lookalikes = bf_package_lookalikes(ecosystem, name);
    if (lookalikes != NULL && !is_established(listing, days))
        note(verdict, BF_VET_WARN, "it is one typo from the popular %s", lookalikes);
}

static void judge_release(const struct bf_dependency *dependency, const struct bf_listing *listing,
                          struct bf_vet_verdict *verdict)
{
    const char *version = dependency->pin != NULL ? dependency->pin : listing->latest;
    size_t files = 0, withdrawn = 0;
    const char *why = "";
    for (size_t i = 0; i < listing->count; i++) {
        const struct bf_listed_file *file = &listing->files[i];
        if (!bf_version_matches(dependency->ecosystem, version, file->version))
            continue;
        files++;
        withdrawn += file->withdrawn != NULL;
        why = file->withdrawn != NULL ? file->withdrawn : why;
    }
    if (files == 0 && dependency->pin != NULL)
        note(verdict, BF_VET_REFUSE, "version %s does not exist; the latest is %s", version,
             listing->latest);
    else if (files > 0 && withdrawn == files)
        note(verdict, BF_VET_WARN, "version %s is %s%s%.200s", version,
             dependency->ecosystem == BF_PYPI ? "yanked" : "deprecated", *why ? ": " : "", why);
}

static void judge_project(const struct bf_listing *listing, struct bf_vet_verdict *verdict)
{
    bool is_single = true;
    for (size_t i = 1; i < listing->count; i++)
        is_single &= bf_same(listing->files[i].version, listing->files[0].version);
    if (is_single)
        note(verdict, BF_VET_WARN, "it has a single release");
    if (listing->status != NULL)
        note(verdict, BF_VET_WARN, "the index marks it as %.50s", listing->status);
    if (listing->source == BF_SOURCE_NONE)
        note(verdict, BF_VET_WARN, "it names no source repository");
}

static void judge_pinning(const struct bf_dependency *dependency, struct bf_vet_verdict *verdict)
{
    if (dependency->origin == NULL || dependency->locked)
        return;
    if (dependency->pin == NULL)
        note(verdict, BF_VET_WARN, "it is not pinned to one version");
    if (!dependency->hashed)
        note(verdict, BF_VET_WARN, "no lock file with hashes has it");
}

void bf_vet_judge(const struct bf_dependency *dependency, const struct bf_listing *listing,
                  int64_t now_ms, struct bf_vet_verdict *verdict)
{
    if (dependency->url != NULL) {
        note(verdict, BF_VET_WARN, "it comes from %s, which the index does not cover",
             dependency->url);
        return;
    }
    judge_name(dependency->ecosystem, dependency->name, listing, now_ms, verdict);
    if (listing->count == 0)
        return;
    judge_release(dependency, listing, verdict);
    judge_project(listing, verdict);
    judge_pinning(dependency, verdict);
    if (listing->created_at == 0)
        note(verdict, BF_VET_OK, "its age is unknown");
    if (listing->source == BF_SOURCE_UNKNOWN)
        note(verdict, BF_VET_OK, "its source repository is unknown");
}

char *bf_vet_objection(enum bf_ecosystem ecosystem, const char *name,
                       const struct bf_listing *listing, int64_t now_ms)
{
    struct bf_vet_verdict verdict = {0};
    judge_name(ecosystem, name, listing, now_ms, &verdict);
    char *objection =
        verdict.level != BF_VET_OK ? bf_strings_join(&verdict.reasons, ", and ") : NULL;
    bf_strings_free(&verdict.reasons);
    return objection;
}
