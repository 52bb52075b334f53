/* The instruction and the scripts of a task, or of one of its steps. */
#include "bench/task/parts.h"

#include "base/files.h"
#include "base/text.h"
#include "base/user_text.h"

#include <string.h>

static bool is_canary(char *line)
{
    line = bf_trim(line);
    bool comment = *line == '#' || (bf_starts_with(line, "<!--") && bf_ends_with(line, "-->"));
    return comment && strcasestr(line, "canary") != NULL;
}

static bool is_blank(char *line)
{
    return *bf_trim(line) == '\0';
}

static const char *skip_lines(const char *text, bool (*skips)(char *line))
{
    while (*text != '\0') {
        size_t length = strcspn(text, "\n");
        BF_FREE char *line = bf_strndup(text, length);
        if (!skips(line))
            break;
        text += length + (text[length] == '\n');
    }
    return text;
}

/* No program can be handed a NUL, and some instructions quote one. UTF-16 without its mark has one
 * among its first two bytes. */
static void replace_nuls(struct bf_draft *draft, const char *path, struct bf_buffer *text)
{
    size_t first = strlen(bf_buffer_text(text));
    if (first == text->length || first < 2 || bf_is_utf16(text->data, text->length))
        return;
    int line = 1;
    for (size_t i = 0; i < first; i++)
        line += text->data[i] == '\n';
    bf_problems_warn(&draft->problems, path, line,
                     "holds a NUL byte; the agent gets U+FFFD in place of each");
    BF_BUFFER mended = {0};
    for (size_t at = 0; at <= text->length; at += strlen(text->data + at) + 1) {
        bf_buffer_add_text(&mended, at > 0 ? "\uFFFD" : "");
        bf_buffer_add_text(&mended, text->data + at);
    }
    bf_buffer_consume(text, text->length);
    bf_buffer_add(text, mended.data, mended.length);
}

static void read_instruction(struct bf_draft *draft)
{
    BF_FREE char *name = bf_task_own(draft, "instruction.md");
    BF_FREE char *path = bf_path_join(draft->folder, name);
    BF_BUFFER text = {0};
    struct bf_err err;
    if (bf_task_check_file(draft, name,
                           draft->step_folder != NULL ? "is missing; every step needs one"
                                                      : "is missing; every task needs one") < 0)
        return;
    int status = bf_file_read(path, BF_TASK_MAX_TEXT, &text, &err);
    if (status == 0)
        replace_nuls(draft, path, &text);
    if (status < 0 || bf_user_text_check(&text, path, &err) < 0) {
        bf_problems_fault(&draft->problems, NULL, 0, "%s", err.msg);
        return;
    }
    bf_user_text(&text);
    const char *prompt = skip_lines(skip_lines(bf_buffer_text(&text), is_canary), is_blank);
    draft->task.instruction = bf_text_utf8(prompt, strlen(prompt));
    if (*prompt == '\0')
        bf_task_fault(draft, name, "is empty; say what the agent is to do");
    else if (!bf_same(prompt, draft->task.instruction))
        bf_task_fault(draft, name, "is not UTF-8; save it as UTF-8");
}

/* The program that the script's #! line needs, looking past /usr/bin/env; or NULL. */
static char *read_interpreter(const struct bf_draft *draft, const char *name)
{
    BF_FREE char *path = bf_path_join(draft->folder, name);
    struct bf_opening opening = bf_read_opening(path);
    char *line = opening.text;
    line[strcspn(line, "\r\n")] = '\0';
    if (!bf_starts_with(line, "#!"))
        return NULL;
    BF_STRINGS words = {0};
    bf_strings_split(&words, line + 2, " \t");
    if (words.count == 0)
        return NULL;
    bool through_env = bf_same(bf_path_name(words.items[0]), "env");
    for (size_t i = 1; through_env && i < words.count; i++) {
        if (words.items[i][0] != '-' && strchr(words.items[i], '=') == NULL)
            return bf_strdup(words.items[i]);
    }
    return bf_strdup(words.items[0]);
}

static int check_script(struct bf_draft *draft, const char *name, const char *if_missing)
{
    if (bf_task_check_file(draft, name, if_missing) < 0)
        return -1;
    if (!bf_task_ignores(draft->folder, name, false))
        return 0;
    return bf_task_fault(draft, name,
                         "is left out by a " BF_IGNORE_FILE "; remove the rule that matches it");
}

static void read_test_script(struct bf_draft *draft)
{
    BF_FREE char *name = draft->image_holds_tests
                             ? bf_path_join(draft->tests_folder, "test.sh")
                             : bf_task_own_or_inherited(draft, "tests/test.sh");
    BF_FREE char *path = bf_path_join(draft->folder, name);
    if (draft->image_holds_tests && !bf_task_has(draft, name))
        bf_problems_warn(&draft->problems, path, 0,
                         "is missing, so the verifier's image must hold /tests/test.sh");
    else if (draft->step_folder != NULL && !bf_task_has(draft, name))
        bf_problems_fault(&draft->problems, draft->config_path, draft->step_line,
                          "the step \"%s\" has no tests; add %s/tests/test.sh, or tests/test.sh "
                          "for all steps",
                          draft->task.name, draft->step_folder);
    else if (check_script(draft, name, "is missing; add the script that writes the reward") == 0)
        draft->task.tests_interpreter = read_interpreter(draft, name);
}

static void read_solution(struct bf_draft *draft, bool is_needed)
{
    BF_FREE char *folder = bf_task_own_or_inherited(draft, "solution");
    BF_FREE char *name = bf_task_has(draft, folder) ? bf_path_join(folder, "solve.sh")
                                                    : bf_task_own(draft, "solution/solve.sh");
    if (is_needed || (bf_task_has(draft, name) && !bf_task_ignores(draft->folder, name, false)))
        draft->has_solution = check_script(draft, name,
                                           "is missing, and the oracle needs it; add it, or leave "
                                           "the task out with --exclude-task") == 0;
}

void bf_task_read_part(const struct bf_overrides *overrides, struct bf_draft *draft)
{
    read_instruction(draft);
    read_test_script(draft);
    read_solution(draft, overrides->needs_solution);
}
