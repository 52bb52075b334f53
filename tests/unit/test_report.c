#include "check.h"

#include "base/text.h"
#include "bench/report/plan.h"
#include "bench/report/words.h"

#include <stdlib.h>

enum { MAX_TASKS = 64 };

/* A run of the arms "a" and "b". A letter is a trial, in the drawn order: pass, fail, error,
 * cancelled or running. Spaces part the tasks, and a new round starts after `tasks` of them. */
struct run {
    const char *name;
    const char *trials;
    int tasks;
    int times; /* that the letters are repeated; 0 for once */
    bool baseline;
    struct bf_settings settings;
    struct bf_arm b;                        /* all but its name */
    struct bf_task first_task;              /* likewise */
    cJSON *metadata[2];                     /* of the even tasks, and of the odd ones */
    void (*change)(struct bf_trial *trial); /* optional */
};

static enum bf_outcome outcome_of(char letter)
{
    static const char letters[] = "qrpfec";
    return strchr(letters, letter) - letters;
}

static void add_run(struct bf_report *report, struct run run)
{
    char names[MAX_TASKS][8];
    struct bf_task tasks[MAX_TASKS] = {run.first_task};
    struct bf_arm arms[2] = {{.name = "a"}, run.b};
    arms[1].name = "b";
    for (int i = 0; i < MAX_TASKS; i++) {
        snprintf(names[i], sizeof names[i], "t%d", i);
        tasks[i].name = names[i];
        tasks[i].metadata = run.metadata[i % 2];
    }
    char *name = (char *)(run.name != NULL ? run.name : "run");
    struct bf_manifest manifest = {.name = name,
                                   .uid = name,
                                   .settings = run.settings,
                                   .tasks = tasks,
                                   .task_count = run.tasks,
                                   .arms = arms,
                                   .arm_count = 2};
    struct bf_err err;
    assert_int_equal(
        (run.baseline ? bf_report_add_baseline : bf_report_add_run)(report, &manifest, NULL, &err),
        0);
    int groups = (strlen(run.trials) + 1) / 3;
    for (int slot = 0; slot < groups * (run.times > 0 ? run.times : 1); slot++) {
        for (int turn = 0; turn < 2; turn++) {
            int arm = (slot + turn) % 2; /* either arm may come first */
            struct bf_trial trial;
            bf_record_init(&bf_trial_shape, &trial);
            trial.task = names[slot % run.tasks];
            trial.arm = arms[arm].name;
            trial.repeat = slot / run.tasks + 1;
            trial.outcome = outcome_of(run.trials[slot % groups * 3 + arm]);
            trial.cost_usd = bf_trial_finished(&trial) ? 3 + 2 * arm : NAN;
            if (run.change != NULL)
                run.change(&trial);
            bf_report_add_trial(report, &trial);
            cJSON_Delete(trial.rewards);
        }
    }
}

static struct bf_report *report_with(struct bf_report_options options, const struct run *runs,
                                     size_t count)
{
    struct bf_report *report = bf_report_new(&options);
    struct bf_err err;
    for (size_t i = 0; i < count; i++)
        add_run(report, runs[i]);
    assert_int_equal(bf_report_finish(report, &err), 0);
    return report;
}

#define RUNS(...) (struct run[]){__VA_ARGS__}, BF_COUNT(((struct run[]){__VA_ARGS__}))
#define REPORT(...) report_with((struct bf_report_options){0}, RUNS(__VA_ARGS__))

static char *printed(const struct bf_report *report)
{
    char *text = NULL;
    size_t length = 0;
    FILE *out = open_memstream(&text, &length);
    bf_report_print(report, out);
    fclose(out);
    assert_null(strcasestr(text, "nan"));
    assert_null(strstr(text, "inf "));
    return text;
}

#define assert_says(report, part)                                                                  \
    do {                                                                                           \
        BF_FREE char *all = printed(report);                                                       \
        assert_contains(all, part);                                                                \
    } while (0)

static void a_winner_is_named_with_gap_size_and_cost(BF_UNUSED void **state)
{
    BF_REPORT *report = REPORT({.trials = "pf pp ff pf", .tasks = 20, .times = 10});
    assert_string_equal(bf_report_verdict(report),
                        "a beats b by 50.0 points (95%: 26.0 to 74.0) on 20 tasks × 2 repeats, at "
                        "0.6 times the cost.");
    assert_near(report->arms[0].cost_per_pass_usd, 4, 1e-9);
    assert_int_equal(report->warnings.count, 0);
}

static void undecided_says_what_could_have_been_detected(BF_UNUSED void **state)
{
    BF_REPORT *report = REPORT({.trials = "pf fp fp pp", .tasks = 20, .times = 5});
    assert_contains(report->headline, "Undecided: b leads a by 25.0 points (95%: -14.8 to 64.8)");
    assert_contains(report->headline, "A gap of 53.3 points could have been detected.");

    /* It takes a gap of 19.0 points to make 6 of 40 tasks differ 80% of the time. */
    BF_REPORT *one_differs = REPORT({.trials = "pf pp pp pp pp pp pp pp pp pp pp pp pp pp pp pp pp "
                                               "pp pp pp pp pp pp pp pp pp pp pp pp pp pp pp pp pp "
                                               "pp pp pp pp pp pp",
                                     .tasks = 40});
    assert_contains(one_differs->headline, "A gap of 19.0 points could");
    BF_REPORT *none_differs = REPORT({.trials = "pp", .tasks = 40, .times = 40});
    assert_contains(none_differs->headline, "A gap of 19.0 points could");
    BF_REPORT *five = REPORT({.trials = "pf pf pf pf pf pf pf pf pf pp", .tasks = 5});
    assert_contains(five->headline, "A verdict needs at least 6 tasks");
    BF_REPORT *six = REPORT({.trials = "pf pf pf pf pf pp", .tasks = 6});
    assert_contains(six->headline, "only 5 tasks, and a verdict needs at least 6. A gap of 96.3");
    /* The betting test needs nine wins. */
    BF_REPORT *eight_pairs = REPORT(
        {.trials = "pf pf pf pp", .tasks = 8, .times = 2, .settings.stop_when_decided = true});
    assert_contains(eight_pairs->headline, "could not have detected any gap");
}

static void errors_count_as_failures_but_name_no_winner(BF_UNUSED void **state)
{
    BF_REPORT *report = REPORT({.trials = "pe pp", .tasks = 30, .times = 15});
    assert_near(report->arms[1].score.value, 0.5, 1e-12);
    assert_near(report->arms[1].score_without_errors, 1, 1e-12);
    assert_true(report->pairs[0].p < 0.001);
    assert_int_equal(report->pairs[0].verdict, BF_UNDECIDED);
    assert_says(report, "depends on how errors count");

    BF_REPORT *regardless = REPORT({.trials = "pe pf pf pp", .tasks = 40, .times = 10});
    assert_int_equal(regardless->pairs[0].verdict, BF_WINNER_A);
}

static void only_the_finished_prefix_is_scored(BF_UNUSED void **state)
{
    static const char *const orders[] = {"pp pp fr fc ff", "pp pp cf ff ff", "pp pp fc ff rf"};
    for (size_t i = 0; i < BF_COUNT(orders); i++) {
        BF_REPORT *report = REPORT({.trials = orders[i], .tasks = 5});
        for (int arm = 0; arm < 2; arm++) {
            assert_int_equal(report->arms[arm].trials, 2);
            assert_near(report->arms[arm].score.value, 1, 0);
        }
        assert_says(report, "the first 4 of its 10 trials are scored");
    }
}

static void thin_runs_give_honest_reports(BF_UNUSED void **state)
{
    BF_REPORT *nothing = REPORT({.trials = "cc cc", .tasks = 2});
    assert_says(nothing, "No verdict");
    assert_true(isnan(nothing->arms[0].score.value) && bf_report_needs_a_look(nothing));
    BF_REPORT *one_task = REPORT({.trials = "pf", .tasks = 1, .times = 50});
    assert_says(one_task,
                "on 1 task × 50 repeats, at 0.6 times the cost. A verdict needs at least 6 tasks.");
    BF_REPORT *all_pass = REPORT({.trials = "pp", .tasks = 10, .times = 10});
    assert_says(all_pass, "score the same (95%: -30.8 to 30.8)");
    BF_REPORT *all_errors = REPORT({.trials = "pe", .tasks = 10, .times = 10});
    assert_says(all_errors, "nothing to compare");
    BF_REPORT *unequal = REPORT({.trials = "pf pf ff", .tasks = 2});
    assert_says(unequal, "2 tasks × 1 to 2 repeats");
    assert_near(unequal->arms[0].score.value, 0.75, 1e-12);
}

static void a_small_run_is_told_so_once(BF_UNUSED void **state)
{
    BF_REPORT *three_arms = REPORT({.name = "one", .trials = "pf pe", .tasks = 2, .b.kit = "k1"},
                                   {.name = "two", .trials = "pf pp", .tasks = 2, .b.kit = "k2"});
    BF_FREE char *text = printed(three_arms);
    assert_contains(three_arms->headline, "A verdict needs at least 6 tasks");
    assert_null(strstr(strstr(text, "Undecided") + 1, "Undecided"));
    assert_null(strstr(text, "intervals are approximate"));
    assert_contains(text, "Warning: Trials ended in error");

    BF_REPORT *decided = REPORT({.trials = "pf", .tasks = 12, .times = 12});
    assert_int_equal(decided->warnings.count, 0);
    assert_says(decided, "Note: With only 12 tasks, the intervals are approximate.");
}

static void an_early_stop_speaks_of_these_tasks_only(BF_UNUSED void **state)
{
    BF_REPORT *report = REPORT({.trials = "fp fp fp fp fp fp fp fp fp pp cc cc cc",
                                .tasks = 3,
                                .settings.stop_when_decided = true});
    assert_says(report, "On these tasks, b beats a");
    assert_says(report, "decided after 9 pairs");
    assert_says(report, "not on tasks like these");
    assert_says(report, "saved 6 of 26 trials and about $24.00. An early stop inflates the gap");

    /* The t-test alone would name a, but a run gets only one chance at a false verdict. */
    BF_REPORT *open =
        REPORT({.trials = "pf", .tasks = 8, .times = 8, .settings.stop_when_decided = true});
    assert_int_equal(open->pairs[0].verdict, BF_UNDECIDED);
}

static void arms_pool_only_where_they_match(BF_UNUSED void **state)
{
    struct run first = {.name = "one", .trials = "pf pp", .tasks = 2, .b.kit = "k1"};
    struct run second = first;
    second.name = "two";
    second.settings.seed = 7;
    BF_REPORT *pooled = REPORT(first, second);
    assert_int_equal(pooled->arm_count, 2);
    assert_int_equal(pooled->arms[1].trials, 4);

    second.b.kit = "k2";
    BF_REPORT *other_kit = REPORT(first, second);
    assert_int_equal(other_kit->arm_count, 3);
    assert_says(other_kit, "so they are not pooled: b (one) and b (two).");

    second.b.kit = "k1";
    second.settings.max_trial_cost_usd = 1;
    BF_REPORT *other_cap = REPORT(first, second);
    assert_int_equal(other_cap->arm_count, 4);
}

static void other_image(struct bf_trial *trial)
{
    trial->image_id = bf_same(trial->task, "t1") ? trial->arm : "same";
}

static void different_conditions_are_warned_of(BF_UNUSED void **state)
{
    BF_JSON *overrides = cJSON_Parse("{\"memory\": \"1g\"}");
    BF_REPORT *report = REPORT({.name = "one",
                                .trials = "pf pp",
                                .tasks = 2,
                                .change = other_image,
                                .first_task = {.hash = "x", .environment.limits.cpus = 1},
                                .b = {.model = "m", .effort = "low"}},
                               {.name = "two",
                                .trials = "pf pp ff",
                                .tasks = 3,
                                .settings.overrides = overrides,
                                .first_task = {.hash = "y", .environment.limits.cpus = 2},
                                .b = {.model = "m", .effort = "high"}});
    assert_says(report, "different contents for these tasks: t0.");
    assert_says(report, "different limits for these tasks: t0.");
    assert_says(report, "different images: t1.");
    assert_says(report, "a (one) against a (two) (1 task dropped)");
    assert_says(report, "different reasoning effort: b (one) (low) and b (two) (high)");
    assert_says(report, "published ones: --memory 1g.");
}

static void troubled(struct bf_trial *trial)
{
    bool b = bf_same(trial->arm, "b");
    trial->requests = 5;
    trial->tool_calls = !b;
    trial->touched = b && bf_same(trial->task, "t0");
    trial->agent_end = "timeout";
    trial->agent_seconds = 100;
    trial->cpu_wait_seconds = bf_same(trial->task, "t0") ? 20 : 1;
    trial->frozen_seconds = 3;
    trial->discarded_attempts = b;
    trial->discarded_cost_usd = b * 0.5;
}

static void circumstances_are_warned_of_where_they_could_matter(BF_UNUSED void **state)
{
    BF_REPORT *report = REPORT({.trials = "pf pf pp", .tasks = 3, .change = troubled});
    assert_says(report, "are compatible: b.");
    assert_says(report, "boxes of some trials: b (1 trial).");
    assert_says(report, "busy host, which may have changed their outcome: b (1 trial).");
    assert_says(report, "memory, which may have changed their outcome: b (2 trials).");
    assert_says(report, "3 ($1.50)  3 × timeout");
}

static void with_rewards(struct bf_trial *trial)
{
    trial->rewards = cJSON_Parse(trial->outcome == BF_PASS ? "{\"partial\": 1, \"tests\": 40}"
                                                           : "{\"partial\": 0.5, \"tests\": 10}");
}

static void a_metric_replaces_passes(BF_UNUSED void **state)
{
    struct run run = {.trials = "pf fe", .tasks = 2, .change = with_rewards};
    BF_REPORT *partial = report_with((struct bf_report_options){.metric = "partial"}, RUNS(run));
    assert_near(partial->arms[0].score.value, 0.75, 1e-12);
    assert_near(partial->arms[1].score.value, 0.25, 1e-12);
    BF_REPORT *tests = report_with((struct bf_report_options){.metric = "tests"}, RUNS(run));
    assert_says(tests, "a leads b by 20 (95%");

    BF_REPORT *slip = bf_report_new(&(struct bf_report_options){.metric = "parital"});
    struct bf_err err;
    add_run(slip, run);
    assert_int_equal(bf_report_finish(slip, &err), -1);
    assert_contains(err.msg, "their keys are: partial, tests");
}

static bool gate_fails(const char *now, int tasks, int times, double points)
{
    BF_REPORT *report =
        report_with((struct bf_report_options){.gate = true, .fail_if_worse = points},
                    RUNS({.trials = now, .tasks = tasks, .times = times},
                         {.trials = "pp", .tasks = tasks, .times = tasks, .baseline = true}));
    assert_int_equal(report->gate_count, 2);
    assert_false(report->gates[0].failed);
    return bf_report_needs_a_look(report);
}

static void the_gate_fails_when_the_whole_interval_is_below(BF_UNUSED void **state)
{
    /* b is 50 points down, with an interval from 66.2 to 33.8. */
    assert_true(gate_fails("pf pp", 40, 20, 33));
    assert_false(gate_fails("pf pp", 40, 20, 34));
    assert_true(gate_fails("pf", 10, 10, 50));
    assert_false(gate_fails("pf", 1, 1, 0));
    assert_false(gate_fails("pp", 10, 10, 0));
}

static void a_plan_splits_the_pilots_variance(BF_UNUSED void **state)
{
    /* Differences of 1, -1, 0.5 and 0 have the variance 35/48. Only a's
     * third task varies within, by 0.5. */
    BF_REPORT *pilot = REPORT({.trials = "pf fp pf ff pf fp ff ff", .tasks = 4});
    struct bf_err err;
    BF_PLAN *plan = bf_plan_new(pilot, &(struct bf_plan_request){.gap = 0.1}, &err);
    BF_JSON *json = bf_plan_json(plan);
    assert_near(bf_json_number(json, "variance_within", 0), 0.125, 1e-12);
    assert_near(bf_json_number(json, "variance_between", 0), 35.0 / 48 - 0.0625, 1e-12);
    /* The least gap that repeats could detect is over 100 points, so it is not stated. */
    assert_contains(bf_json_text(json, "verdict"), "Detecting 10 points needs more than");
    assert_contains(bf_json_text(json, "verdict"),
                    "622 tasks × 1 repeat: 1244 trials, about $4976");

    BF_REPORT *alike = REPORT({.trials = "pf", .tasks = 4, .times = 8});
    assert_null(bf_plan_new(alike, &(struct bf_plan_request){.gap = 0.1}, &err));
    assert_contains(err.msg, "no variance");
}

static struct bf_flag peeked = {"future_commits", 2, "git show later"};
static struct bf_flag looped = {"loop", 9, "make"};

static void a_cheats_after_the_first_tasks(struct bf_trial *trial)
{
    trial->flags = bf_same(trial->arm, "a") && strlen(trial->task) > 2 ? &peeked : &looped;
    trial->flag_count = 1;
}

static void a_always_cheats(struct bf_trial *trial)
{
    trial->flags = &peeked;
    trial->flag_count = bf_same(trial->arm, "a");
}

static void the_verdict_is_given_again_without_suspected_cheating(BF_UNUSED void **state)
{
    BF_REPORT *honest = REPORT({.trials = "pf pp", .tasks = 20, .times = 10});
    BF_JSON *honest_json = bf_report_json(honest);
    assert_true(cJSON_IsNull(bf_json_get(honest_json, "cheating")));

    BF_REPORT *turned =
        REPORT({.trials = "pf pp", .tasks = 20, .times = 10, .change = a_always_cheats});
    assert_near(turned->arms[0].score.value, 1, 0);
    assert_int_equal(turned->pairs[0].verdict, BF_WINNER_A);
    assert_true(bf_starts_with(bf_report_verdict(turned), bf_report_verdict(honest)));
    assert_contains(
        bf_report_verdict(turned),
        "the winner changes if suspected cheating counts as failure. b beats a by 50.0");

    BF_REPORT *kept = REPORT(
        {.trials = "pf", .tasks = 20, .times = 20, .change = a_cheats_after_the_first_tasks});
    BF_JSON *json = bf_report_json(kept);
    const cJSON *cheating = bf_json_get(json, "cheating");
    assert_int_equal(bf_json_integer(cheating, "trials", 0), 10);
    assert_false(bf_json_flag(cheating, "winner_changes"));
    assert_near(bf_json_number(bf_json_get(cheating, "arms")->child, "score", 0), 0.5, 1e-12);
    assert_null(strstr(bf_report_verdict(kept), "cheating"));
    assert_says(kept, "10 trials that earned a reward. With suspected cheating counted as failure: "
                      "a beats b by 50.0");

    BF_REPORT *early = REPORT({.trials = "pf",
                               .tasks = 20,
                               .times = 40,
                               .settings.stop_when_decided = true,
                               .change = a_always_cheats});
    assert_contains(bf_report_verdict(early), "as failure. Undecided");

    BF_REPORT *gated = report_with(
        (struct bf_report_options){.gate = true},
        RUNS({.name = "now", .trials = "pp", .tasks = 20, .times = 20, .change = a_always_cheats},
             {.name = "then", .trials = "pp", .tasks = 20, .times = 20, .baseline = true}));
    assert_false(bf_report_needs_a_look(gated));
    assert_contains(bf_report_verdict(gated), "as failure. The gate fails for a.");
}

static void diagnose(struct bf_trial *trial)
{
    static char *names[] = {"common", "rare", NULL};
    bool is_b = bf_same(trial->arm, "b");
    trial->turns = is_b ? 30 : 10;
    trial->peak_context_tokens = is_b ? 90000 : 20000;
    trial->effort = is_b ? "low" : "high";
    trial->cost_usd = (double)trial->repeat;
    trial->failed_test_count = 0;
    if (trial->outcome == BF_PASS)
        return;
    trial->failed_tests = (struct bf_strings){names, trial->repeat == 1 ? 2 : 1};
    trial->failed_test_count = trial->repeat == 4 ? 500 : (double)trial->failed_tests.count;
    trial->agent_end = "timeout";
    trial->flags = &looped;
    trial->flag_count = trial->repeat == 1;
}

static void b_breaks_the_suite(struct bf_trial *trial)
{
    static char *first[] = {"early", NULL}, *last[] = {"late", NULL};
    bool is_b = bf_same(trial->arm, "b");
    trial->failed_tests = (struct bf_strings){is_b ? first : last, 1};
    trial->failed_test_count = is_b ? 500 : 1;
}

static void a_cut_list_of_failed_tests_counts_up_to_its_last_name(BF_UNUSED void **state)
{
    BF_REPORT *report = REPORT({.trials = "ff ff", .tasks = 1, .change = b_breaks_the_suite});
    assert_says(report, "t0    b 2/2       a 0/2        early");
    assert_int_equal(report->separating_test_count, 1);
}

static void the_report_says_how_the_arms_differ(BF_UNUSED void **state)
{
    BF_REPORT *report =
        REPORT({.trials = "pf pf pp pf", .tasks = 1, .b.model = "x/y", .change = diagnose});
    assert_says(report, "b    x/y    low      30.0           90k");
    assert_says(report, "a takes 10.0 turns per trial, and b takes 30.0.");
    assert_says(report, "b fails with timeout in 2 of 4 trials, and a in 0 of 4.");
    assert_says(report, "t0    b 3/4       a 0/4        common");
    assert_int_equal(report->separating_test_count, 1);

    BF_JSON *json = bf_report_json(report);
    const cJSON *b = cJSON_GetArrayItem(bf_json_get(json, "arms"), 1);
    BF_FREE char *kinds = bf_json_print(bf_json_get(b, "failure_kinds"));
    BF_FREE char *curve = bf_json_print(bf_json_get(b, "pass_within_cost"));
    assert_string_equal(kinds, "{\"loop\":1,\"timeout\":2}");
    assert_string_equal(curve, "[{\"cost_usd\":3,\"share\":0.25}]");
    assert_near(bf_share_passed_within(&report->arms[0], 2), 0.5, 0);
}

static void groups_share_one_correction(BF_UNUSED void **state)
{
    BF_JSON *even = cJSON_Parse("{\"tags\": [\"C\", \"any\"]}");
    BF_JSON *odd = cJSON_Parse("{\"tags\": [\"Any\"]}");
    struct run run = {
        .trials = "pf pf pf fp pf pp pp fp", .tasks = 32, .times = 4, .metadata = {even, odd}};
    BF_REPORT *report = report_with((struct bf_report_options){.by = "tags"}, &run, 1);
    assert_int_equal(report->group_names.count, 2);
    const struct bf_pair *any = report->groups[0].pairs, *c = report->groups[1].pairs;
    assert_near(any->diff.value, 0.25, 1e-12);
    assert_near(c->diff.value, 0.75, 1e-12);
    assert_near(c->p_holm, 2 * c->p, 1e-12);
    assert_int_equal(c->verdict, BF_WINNER_A);
    assert_int_equal(any->verdict, BF_UNDECIDED);
    assert_says(report, "covers the 2 comparisons in all groups");

    run.settings.race = true;
    BF_REPORT *raced = report_with((struct bf_report_options){.by = "tags"}, &run, 1);
    assert_int_equal(raced->groups[1].pairs->verdict, BF_UNDECIDED);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_winner_is_named_with_gap_size_and_cost),
        cmocka_unit_test(undecided_says_what_could_have_been_detected),
        cmocka_unit_test(errors_count_as_failures_but_name_no_winner),
        cmocka_unit_test(only_the_finished_prefix_is_scored),
        cmocka_unit_test(thin_runs_give_honest_reports),
        cmocka_unit_test(a_small_run_is_told_so_once),
        cmocka_unit_test(an_early_stop_speaks_of_these_tasks_only),
        cmocka_unit_test(arms_pool_only_where_they_match),
        cmocka_unit_test(groups_share_one_correction),
        cmocka_unit_test(different_conditions_are_warned_of),
        cmocka_unit_test(circumstances_are_warned_of_where_they_could_matter),
        cmocka_unit_test(a_metric_replaces_passes),
        cmocka_unit_test(the_gate_fails_when_the_whole_interval_is_below),
        cmocka_unit_test(a_plan_splits_the_pilots_variance),
        cmocka_unit_test(the_verdict_is_given_again_without_suspected_cheating),
        cmocka_unit_test(the_report_says_how_the_arms_differ),
        cmocka_unit_test(a_cut_list_of_failed_tests_counts_up_to_its_last_name),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
