#include "bench/report/variants.h"

#include "base/text.h"
#include "bench/report/words.h"
#include "bench/run/variant.h"

void bf_differing_settings(const struct bf_report *report, struct bf_strings *keys)
{
    for (size_t i = 1; i < report->arm_count; i++)
        bf_add_differing_settings(report->arms[0].settings, report->arms[i].settings, keys);
}

static bool is_clear_from_names(const char *key)
{
    return bf_same(key, "harness") || bf_same(key, "version") || bf_same(key, "model");
}

void bf_print_settings(const struct bf_report *report, struct bf_sheet *sheet)
{
    BF_STRINGS keys = {0};
    bf_differing_settings(report, &keys);
    bool worth_a_table = false;
    for (size_t i = 0; i < keys.count; i++)
        worth_a_table |= !is_clear_from_names(keys.items[i]);
    if (!worth_a_table)
        return;
    BF_FREE char *columns = bf_strings_join(&keys, "|");
    BF_FREE char *heading = bf_format("what differs|%s", columns);
    BF_FREE char *align = memset(bf_calloc(keys.count + 2, 1), 'l', keys.count + 1);
    BF_TABLE table = {.align = align};
    bf_table_heading(&table, heading);
    for (size_t i = 0; i < report->arm_count; i++) {
        bf_table_cell(&table, "%s", report->ranked[i]->label);
        for (size_t k = 0; k < keys.count; k++) {
            const char *value = bf_json_text(report->ranked[i]->settings, keys.items[k]);
            bf_table_cell(&table, "%s", value != NULL ? value : "-");
        }
    }
    bf_sheet_table(sheet, &table);
}

bool bf_ran_side_by_side(const struct bf_report_arm *a, const struct bf_report_arm *b)
{
    return a->history == b->history;
}

static void note_arms_apart(struct bf_report *report)
{
    BF_STRINGS pairs = {0};
    for (const struct bf_pair *pair = report->pairs;
         pair < BF_PAST(report->pairs, report->pair_count); pair++)
        if (!pair->b->baseline && pair->differences.count > 0 &&
            !bf_ran_side_by_side(pair->a, pair->b))
            bf_strings_addf(&pairs, "%s against %s", pair->a->label, pair->b->label);
    BF_FREE char *some = bf_say_some(&pairs);
    if (pairs.count > 0)
        bf_strings_addf(&report->notes,
                        "These arms did not run at the same time, so a change in the provider or "
                        "the hosts may be part of their gap: %s.",
                        some);
}

void bf_note_changed_arms(struct bf_report *report)
{
    note_arms_apart(report);
    for (const struct bf_report_run *run = report->runs;
         run < BF_PAST(report->runs, report->run_count); run++) {
        BF_FREE char *some = bf_say_some(&run->dropped_arms);
        if (run->dropped_arms.count > 0)
            bf_strings_addf(&report->notes,
                            "This report leaves out the arms that were dropped from %s with "
                            "--drop-arm: %s.",
                            run->name, some);
    }
}
