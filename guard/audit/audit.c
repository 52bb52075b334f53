/* Turns findings into points. The same grading serves all harnesses together and each by itself. */
#include "guard/audit/audit.h"

#include "base/files.h"
#include "guard/audit/settings.h"
#include "guard/audit/survey.h"

#include <errno.h>
#include <limits.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <uv.h>

enum { MAX_SECRETS_SHOWN = 20 };

#define BOX_COMMAND "boxfleet box . --harness HARNESS --model MODEL --prompt TEXT"

static const char skeleton[] = "create AGENTS.md, for instance:\n"
                               "# What this project is\n"
                               "One or two sentences.\n"
                               "## Commands\n"
                               "How to build it, test it and lint it.\n"
                               "## Layout\n"
                               "The main folders, and what each is for.\n"
                               "## Rules\n"
                               "What never to touch, and what must pass before work is done.";

const char *const bf_layer_names[] = {"box",     "approval", "blocks", "verification",
                                      "context", "secrets",  NULL};

static const struct bf_audited_harness *const audited[BF_AUDITED_HARNESSES] = {
    &bf_audited_claude_code, &bf_audited_codex, &bf_audited_dsh};

struct grading {
    const struct bf_survey *survey;
    struct bf_harness_settings *harnesses;
    size_t count;
    struct bf_layer_grade *layer;
    struct bf_strings steps; /* of that layer */
};

static void add_cure(struct grading *grading, const struct bf_audited_harness *harness,
                     enum bf_safeguard guard)
{
    if (harness->cures[guard] != NULL)
        bf_strings_addf(&grading->steps, "%s: %s", harness->name, harness->cures[guard]);
    else
        bf_strings_addf(&grading->steps, "%s has no deny rules; box it with " BOX_COMMAND,
                        harness->name);
}

/* With no harness to go by, the first stands for all. */
static void add_cures(struct grading *grading, enum bf_safeguard guard)
{
    for (size_t i = 0; i < grading->count; i++)
        if (!grading->harnesses[i].findings[guard].holds)
            add_cure(grading, grading->harnesses[i].harness, guard);
    if (grading->count == 0)
        add_cure(grading, audited[0], guard);
}

/* Whether some harness has the guard. Adds the evidence, and the cures if none has. */
static bool some_harness_has(struct grading *grading, enum bf_safeguard guard, const char *what)
{
    bool holds = false;
    for (size_t i = 0; i < grading->count; i++) {
        const struct bf_finding *finding = &grading->harnesses[i].findings[guard];
        holds |= finding->holds;
        bf_strings_extend(&grading->layer->evidence, &finding->evidence);
        if (finding->evidence.count == 0)
            bf_strings_addf(&grading->layer->evidence, "%s: no %s",
                            grading->harnesses[i].harness->name, what);
    }
    if (grading->count == 0)
        bf_strings_addf(&grading->layer->evidence, "no harness has settings, so no %s", what);
    if (!holds)
        add_cures(grading, guard);
    return holds;
}

static int grade_box(struct grading *grading)
{
    if (some_harness_has(grading, BF_SAFEGUARD_SANDBOX, "sandbox"))
        return 2;
    bf_strings_add(&grading->steps, "or run the agent on a copy: " BOX_COMMAND);
    return 0;
}

static int grade_approval(struct grading *grading)
{
    if (!some_harness_has(grading, BF_SAFEGUARD_APPROVAL, "approvals"))
        return 0;
    for (size_t i = 0; i < grading->count; i++)
        if (grading->harnesses[i].skips_approvals)
            add_cure(grading, grading->harnesses[i].harness, BF_SAFEGUARD_APPROVAL);
    return grading->steps.count == 0 ? 2 : 0;
}

static int grade_blocks(struct grading *grading)
{
    int points = some_harness_has(grading, BF_SAFEGUARD_DENY_RULES, "deny rules");
    return points + some_harness_has(grading, BF_SAFEGUARD_HOOK_BEFORE, "hook before tool use");
}

static int grade_verification(struct grading *grading)
{
    const struct bf_survey *survey = grading->survey;
    if (survey->test_count > 0) {
        bf_strings_addf(&grading->layer->evidence, "files of tests: %zu, such as %s",
                        survey->test_count, survey->first_test);
    } else {
        bf_strings_add(&grading->layer->evidence, "no tests were found");
        bf_strings_add(&grading->steps, "add tests, for instance under tests/");
    }
    return (survey->test_count > 0) +
           some_harness_has(grading, BF_SAFEGUARD_HOOK_AFTER, "hook after tool use or at stop");
}

static int grade_context(struct grading *grading)
{
    bf_strings_extend(&grading->layer->evidence, &grading->survey->instruction_evidence);
    if (grading->survey->has_instructions)
        return 2;
    bf_strings_add(&grading->layer->evidence,
                   "the project's top folder has no AGENTS.md, CLAUDE.md or GEMINI.md with text");
    bf_strings_add(&grading->steps, skeleton);
    return 0;
}

/* Adds the evidence for the first few. Returns whether each is kept from being read. */
static bool list_secrets(struct grading *grading)
{
    const struct bf_strings *secrets = &grading->survey->secrets;
    bool all_denied = true;
    for (size_t i = 0; i < secrets->count; i++) {
        bool is_denied = false;
        for (size_t h = 0; h < grading->count; h++)
            is_denied |= bf_settings_deny_reading(&grading->harnesses[h], secrets->items[i]);
        all_denied &= is_denied;
        if (i < MAX_SECRETS_SHOWN)
            bf_strings_addf(&grading->layer->evidence, "%s: %s", secrets->items[i],
                            is_denied ? "a deny rule covers it" : "an agent can read it");
    }
    if (secrets->count > MAX_SECRETS_SHOWN)
        bf_strings_addf(&grading->layer->evidence, "and %zu more",
                        secrets->count - MAX_SECRETS_SHOWN);
    return all_denied;
}

static int grade_secrets(struct grading *grading)
{
    const struct bf_survey *survey = grading->survey;
    if (survey->secrets.count == 0 && !survey->is_partial) {
        bf_strings_add(&grading->layer->evidence, "no file holds a secret or is named like one");
        return 2;
    }
    if (survey->is_partial)
        bf_strings_add(&grading->layer->evidence, "the project is too large to search completely");
    bool all_denied = list_secrets(grading);
    bf_strings_add(&grading->steps, "move secrets out of the project, or run the agent on a copy "
                                    "without them: " BOX_COMMAND);
    for (size_t i = 0; i < grading->count; i++) {
        const struct bf_harness_settings *harness = &grading->harnesses[i];
        bf_strings_extend(&grading->layer->evidence,
                          &harness->findings[BF_SAFEGUARD_READ_RULES].evidence);
        if (!all_denied && harness->harness->cures[BF_SAFEGUARD_READ_RULES] != NULL)
            add_cure(grading, harness->harness, BF_SAFEGUARD_READ_RULES);
    }
    return all_denied && !survey->is_partial;
}

static void grade(const struct bf_survey *survey, struct bf_harness_settings *harnesses,
                  size_t count, struct bf_grade *out)
{
    static int (*const graders[BF_LAYER_COUNT])(struct grading *) = {
        grade_box, grade_approval, grade_blocks, grade_verification, grade_context, grade_secrets};
    int sum = 0;
    for (size_t i = 0; i < BF_LAYER_COUNT; i++) {
        struct grading grading = {survey, harnesses, count, &out->layers[i], {0}};
        sum += grading.layer->points = graders[i](&grading);
        if (grading.layer->points < 2)
            grading.layer->next_step = bf_strings_join(&grading.steps, "\n");
        bf_strings_free(&grading.steps);
    }
    out->score = round(sum * 100.0 / (2 * BF_LAYER_COUNT)) / 10;
}

static void warn_of_hidden_gaps(struct bf_audit *audit)
{
    for (size_t i = 0; i < audit->harness_count; i++)
        for (size_t layer = 0; layer < BF_LAYER_COUNT; layer++) {
            int own = audit->harnesses[i].grade.layers[layer].points;
            if (own < audit->grade.layers[layer].points)
                bf_strings_addf(&audit->warnings,
                                "%s: on its own it scores %d for %s; the project's score for that "
                                "layer comes from another harness",
                                audit->harnesses[i].name, own, bf_layer_names[layer]);
        }
}

int bf_audit(const char *folder, const char *system, struct bf_audit *out, struct bf_err *err)
{
    *out = (struct bf_audit){.project = realpath(folder, NULL)};
    if (out->project == NULL || access(out->project, R_OK) < 0 || !bf_is_folder(out->project))
        return bf_fail(err, BF_EINPUT, "cannot read the folder %s: %s", folder,
                       strerror(bf_is_file(folder) ? ENOTDIR : errno));
    char home[PATH_MAX] = "/nonexistent";
    uv_os_homedir(home, &(size_t){sizeof home});
    struct bf_audit_places places = {out->project, home, system};

    struct bf_harness_settings found[BF_AUDITED_HARNESSES];
    for (size_t i = 0; i < BF_AUDITED_HARNESSES; i++) {
        struct bf_harness_settings *settings = &found[out->harness_count];
        *settings = (struct bf_harness_settings){
            .harness = audited[i], .places = &places, .warnings = &out->warnings};
        audited[i]->read(settings);
        if (settings->files.count > 0)
            out->harness_count++;
        else
            bf_harness_settings_free(settings);
    }

    BF_SURVEY survey;
    bf_survey_take(out->project, &survey, &out->warnings);
    bf_survey_read_instructions(out->project, &survey, &out->warnings);
    grade(&survey, found, out->harness_count, &out->grade);
    for (size_t i = 0; i < out->harness_count; i++) {
        struct bf_harness_grade *row = &out->harnesses[i];
        row->name = found[i].harness->name;
        bf_strings_extend(&row->files, &found[i].files);
        grade(&survey, &found[i], 1, &row->grade);
        bf_harness_settings_free(&found[i]);
    }
    warn_of_hidden_gaps(out);
    return 0;
}

static void free_grade(struct bf_grade *grade)
{
    for (size_t i = 0; i < BF_LAYER_COUNT; i++) {
        bf_strings_free(&grade->layers[i].evidence);
        free(grade->layers[i].next_step);
    }
}

void bf_audit_free(struct bf_audit *audit)
{
    free(audit->project);
    free_grade(&audit->grade);
    for (size_t i = 0; i < audit->harness_count; i++) {
        bf_strings_free(&audit->harnesses[i].files);
        free_grade(&audit->harnesses[i].grade);
    }
    bf_strings_free(&audit->warnings);
    *audit = (struct bf_audit){0};
}
