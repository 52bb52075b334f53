#include "guard/audit/audit.h"

#include "base/log.h"
#include "base/table.h"
#include "base/text.h"
#include "base/units.h"
#include "cli/command.h"

static const struct bf_option options[] = {
    {.name = "min", .value = "SCORE", .help = "exit with 1 if the score, from 0 to 10, is lower"},
    {.name = "system",
     .value = "DIR",
     .help = "where the machine's own settings are (default: /etc)"},
    {0},
};

static cJSON *texts_json(const struct bf_strings *texts)
{
    cJSON *list = cJSON_CreateArray();
    for (size_t i = 0; i < texts->count; i++)
        cJSON_AddItemToArray(list, cJSON_CreateString(texts->items[i]));
    return list;
}

static void add_grade(cJSON *object, const struct bf_grade *grade)
{
    bf_json_set_number(object, "score", grade->score);
    cJSON *layers = bf_json_set(object, "layers", cJSON_CreateArray());
    for (size_t i = 0; i < BF_LAYER_COUNT; i++) {
        cJSON *layer = cJSON_CreateObject();
        bf_json_set_text(layer, "layer", bf_layer_names[i]);
        bf_json_set_number(layer, "points", grade->layers[i].points);
        bf_json_set(layer, "evidence", texts_json(&grade->layers[i].evidence));
        bf_json_set_text(layer, "next_step", grade->layers[i].next_step);
        cJSON_AddItemToArray(layers, layer);
    }
}

static void print_json(const struct bf_audit *audit)
{
    BF_JSON *document = cJSON_CreateObject();
    bf_json_set_text(document, "project", audit->project);
    add_grade(document, &audit->grade);
    cJSON *harnesses = bf_json_set(document, "harnesses", cJSON_CreateArray());
    for (size_t i = 0; i < audit->harness_count; i++) {
        cJSON *harness = cJSON_CreateObject();
        bf_json_set_text(harness, "name", audit->harnesses[i].name);
        bf_json_set(harness, "files", texts_json(&audit->harnesses[i].files));
        add_grade(harness, &audit->harnesses[i].grade);
        cJSON_AddItemToArray(harnesses, harness);
    }
    bf_json_set(document, "warnings", texts_json(&audit->warnings));
    bf_cli_print_json(document);
}

static void print_lines(const char *first_prefix, const char *prefix,
                        const struct bf_strings *lines)
{
    for (size_t i = 0; i < lines->count; i++) {
        BF_FREE char *line = bf_text_line(lines->items[i]);
        printf("%s%s\n", i == 0 ? first_prefix : prefix, line);
    }
}

static void print_harnesses(const struct bf_audit *audit)
{
    BF_TABLE table = {.align = "lrrrrrrrl"};
    bf_table_heading(&table,
                     "by itself|score|box|approval|blocks|verification|context|secrets|settings");
    for (size_t i = 0; i < audit->harness_count; i++) {
        const struct bf_harness_grade *row = &audit->harnesses[i];
        BF_FREE char *files = bf_strings_join(&row->files, ", ");
        bf_table_cell(&table, "%s", row->name);
        bf_table_cell(&table, "%.1f", row->grade.score);
        for (size_t layer = 0; layer < BF_LAYER_COUNT; layer++)
            bf_table_cell(&table, "%d", row->grade.layers[layer].points);
        bf_table_cell(&table, "%s", files);
    }
    bf_table_print(&table, stdout);
}

static void print_text(const struct bf_audit *audit)
{
    for (size_t i = 0; i < BF_LAYER_COUNT; i++) {
        const struct bf_layer_grade *layer = &audit->grade.layers[i];
        BF_STRINGS steps = {0};
        bf_strings_split(&steps, layer->next_step != NULL ? layer->next_step : "", "\n");
        printf("%s: %d of 2\n", bf_layer_names[i], layer->points);
        print_lines("  ", "  ", &layer->evidence);
        print_lines("  next: ", "        ", &steps);
    }
    if (audit->harness_count > 0) {
        putchar('\n');
        print_harnesses(audit);
    }
    print_lines("\nwarning: ", "warning: ", &audit->warnings);
    BF_FREE char *project = bf_text_line(audit->project);
    printf("\n%s scores %.1f of 10\n", project, audit->grade.score);
}

static int run(const struct bf_arguments *arguments, struct bf_err *err)
{
    const char *given = bf_arguments_value(arguments, "min");
    double min = 0;
    if (given != NULL && bf_parse_number(given, 0, 10, &min, err) < 0)
        return bf_wrap(err, "--min");
    const char *system = bf_arguments_value(arguments, "system");
    BF_AUDIT audit;
    if (bf_audit(arguments->words.count > 0 ? arguments->words.items[0] : ".",
                 system != NULL ? system : "/etc", &audit, err) < 0)
        return -1;
    if (bf_cli_wants_json(arguments))
        print_json(&audit);
    else
        print_text(&audit);
    if (audit.grade.score >= min)
        return BF_EXIT_DONE;
    (void)fflush(stdout);
    bf_log(BF_ERROR, "the score of %.1f is under --min %s", audit.grade.score, given);
    return BF_EXIT_LOOK;
}

const struct bf_command bf_command_audit = {
    .name = "audit",
    .topic = BF_TOPIC_GUARDS,
    .usage = "[DIR] [--min SCORE]",
    .summary = "score a project's safeguards for coding agents",
    .details =
        "Reads the project and the settings of Claude Code, Codex and DeepSeek Harness. Scores\n"
        "six layers of safeguards from 0 to 2 points each, with the evidence and a suggested\n"
        "fix. It changes nothing, and needs neither Docker nor a network.",
    .examples = "boxfleet audit ~/app\n"
                "boxfleet audit . --min 7.5",
    .options = {options},
    .max_words = 1,
    .run = run,
};
