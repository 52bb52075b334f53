#include "bench/run/variant.h"

#include "base/buffer.h"
#include "base/embedded.h"
#include "base/text.h"
#include "bench/run/layout.h"
#include "bench/run/template_parts.h"

#include <string.h>

#define FILES_PATH "/boxfleet/arm"

enum { SCRIPT_SECONDS = 120 };

extern const struct bf_embedded bf_arm_files_script[];

cJSON *bf_arm_settings(const struct bf_arm *arm)
{
    const char *named[][2] = {{"harness", arm->harness},
                              {"version", arm->version},
                              {"model", arm->model},
                              {"effort", arm->effort}};
    cJSON *settings = cJSON_CreateObject();
    for (size_t i = 0; i < BF_COUNT(named); i++)
        if (named[i][1] != NULL)
            bf_json_set_text(settings, named[i][0], named[i][1]);
    bf_json_merge(settings, arm->variant);
    return settings;
}

void bf_add_differing_settings(const cJSON *a, const cJSON *b, struct bf_strings *keys)
{
    const cJSON *sides[] = {a, b}, *setting;
    for (size_t i = 0; i < BF_COUNT(sides); i++)
        cJSON_ArrayForEach(setting, sides[i])
            if (!bf_same(setting->valuestring, bf_json_text(sides[!i], setting->string)) &&
                !bf_strings_has(keys, setting->string))
                bf_strings_add(keys, setting->string);
}

char *bf_variant_instruction(const struct bf_arm *arm, const char *instruction)
{
    instruction = instruction != NULL ? instruction : "";
    const char *rest = arm->instruction != NULL ? arm->instruction : BF_INSTRUCTION_MARK;
    BF_BUFFER text = {0};
    for (const char *mark; (mark = strstr(rest, BF_INSTRUCTION_MARK)) != NULL;) {
        bf_buffer_add(&text, rest, (size_t)(mark - rest));
        bf_buffer_add_text(&text, instruction);
        rest = mark + strlen(BF_INSTRUCTION_MARK);
    }
    bf_buffer_add_text(&text, rest);
    return bf_strdup(bf_buffer_text(&text));
}

static struct bf_step *add_script(const char *name, const char *action, const struct bf_arm *arm,
                                  const char *user, struct bf_template *template)
{
    struct bf_step *step = bf_template_add_run(template, name, user);
    const char *words[] = {"/bin/sh", "-c", bf_arm_files_script[0].data, FILES_PATH, action};
    for (size_t i = 0; i < BF_COUNT(words); i++)
        bf_strings_add(&step->argv, words[i]);
    for (const struct bf_arm_file *file = arm->files; file < BF_PAST(arm->files, arm->file_count);
         file++)
        bf_strings_addf(&step->argv, "%s:%s", file->replace ? "replace" : "new", file->path);
    step->timeout_seconds = SCRIPT_SECONDS;
    return step;
}

void bf_variant_add_files(const struct bf_arm *arm, const char *user, struct bf_template *template)
{
    if (arm->file_count == 0)
        return;
    struct bf_step *room = bf_template_add_put(template, BF_STEP_ARM_FILES "-room", FILES_PATH);
    bf_strings_add(&room->replace, ".");
    bf_strings_add(&room->folders, "saved");
    bf_template_add_put(template, BF_STEP_ARM_FILES "-put", FILES_PATH "/files")->blob =
        bf_strdup(arm->files_blob);
    add_script(BF_STEP_ARM_FILES, "add", arm, user, template)->required = true;
}

void bf_variant_remove_files(const struct bf_arm *arm, const char *user,
                             struct bf_template *template)
{
    if (arm->file_count == 0)
        return;
    struct bf_step *changes = &template->steps[template->step_count - 1];
    for (size_t i = 0; i < arm->file_count; i++)
        bf_strings_addf(&changes->exclude, "/%s", arm->files[i].path);
    add_script(BF_STEP_ARM_FILES "-gone", "remove", arm, user, template);
}
