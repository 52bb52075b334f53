/* A recording, the trajectory that is read from it, and an imported trajectory. */
#include "fuzz.h"

#include "base/files.h"
#include "base/text.h"
#include "bench/trajectory/chats.h"
#include "bench/trajectory/deeds.h"
#include "bench/trajectory/printout.h"
#include "bench/trajectory/search.h"
#include "bench/trajectory/trajectory.h"

#include <string.h>

static bool has_call(const cJSON *step, const char *id)
{
    const cJSON *call = NULL;
    cJSON_ArrayForEach(call, bf_json_get(step, "tool_calls"))
        if (bf_same(bf_json_text(call, "tool_call_id"), id))
            return true;
    return false;
}

/* The rules of ATIF that a recording could break. */
static void check_steps(const cJSON *trajectory)
{
    const cJSON *step = NULL, *item = NULL;
    int64_t count = 0;
    cJSON_ArrayForEach(step, bf_json_get(trajectory, "steps")) {
        count++;
        assert(bf_json_integer(step, "step_id", 0) == count);
        assert(bf_json_text(step, "message") != NULL);
        cJSON_ArrayForEach(item, bf_json_get(step, "tool_calls"))
            assert(cJSON_IsObject(bf_json_get(item, "arguments")));
        cJSON_ArrayForEach(item, bf_json_get(bf_json_get(step, "observation"), "results")) {
            const char *id = bf_json_text(item, "source_call_id");
            assert(id == NULL || has_call(step, id));
        }
        bf_deeds_free((struct bf_deeds[]){bf_step_deeds(step)});
    }
    assert(count > 0);
    cJSON_ArrayForEach(item, bf_json_get(trajectory, "subagent_trajectories"))
        check_steps(item);
}

static bool fuzz_recording(const char *input, size_t length)
{
    struct bf_err err;
    BF_JSON *made = bf_trajectory_from_recording(input, length, "a", true, &err);
    if (made == NULL)
        return false;
    BF_FREE char *text = bf_json_print(made);
    BF_JSON *trajectory = bf_json_parse(text, strlen(text), &err);
    assert(trajectory != NULL);
    check_steps(trajectory);
    BF_TURNS turns = bf_trajectory_turns(trajectory);
    assert((int64_t)turns.count == bf_json_integer(bf_json_get(trajectory, "extra"), "turns", -1));
    for (size_t i = 0; i < turns.count; i++)
        assert(bf_json_integer(bf_json_get(turns.items[i].step, "extra"), "turn", 0) ==
               (int64_t)i + 1);
    return true;
}

static void count_match(void *count, const struct bf_match *match)
{
    assert(match->line > 0 && match->text != NULL);
    ++*(size_t *)count;
}

/* Any JSON, as `trajectory`, `search` and `export --format messages` use an imported document. */
static bool fuzz_atif(const char *input, size_t length)
{
    struct bf_err err;
    BF_JSON *trajectory = bf_json_parse(input, length, &err);
    if (trajectory == NULL)
        return false;
    BF_FILE *out = fopen("printout", "we");
    BF_PRINTOUT printout = {.out = out, .full = length % 2};
    bf_printout_update(&printout, trajectory);
    bf_printout_finish(&printout, trajectory);
    cJSON_Delete(bf_trajectory_chats(trajectory));
    size_t matches = 0;
    BF_SEARCH search = {.visit = count_match, .context = &matches};
    if (bf_search_begin(&search, "a", true, true, (const char *[]){NULL}, &err) == 0)
        bf_search_trajectory(&search, trajectory);
    return matches > 0;
}

const struct fuzz_target trajectory_targets[] = {
    {"atif", fuzz_atif}, {"recording", fuzz_recording}, {0}};
