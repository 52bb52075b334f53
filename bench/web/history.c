#include "bench/web/history.h"

#include "base/buffer.h"
#include "base/text.h"
#include "base/units.h"

#include <stdlib.h>

enum { SAMPLES = 180, MAX_HOSTS = 32, FINEST_MS = 2000, COARSEST_MS = 256000 };

static const struct {
    const char *key;
    double unit;
} figures[] = {
    {"cpus", 1},
    {"cpus_reserved", 1},
    {"cpus_used", 1},
    {"memory_bytes", BF_MIB},
    {"memory_reserved_bytes", BF_MIB},
    {"memory_used_bytes", BF_MIB},
};

struct load {
    bool known;
    float values[BF_COUNT(figures)];
};

struct series {
    char *host;
    struct load loads[SAMPLES];
};

struct bf_load_history {
    int64_t times[SAMPLES];
    size_t count;
    int64_t interval_ms;
    struct series *series; /* the fleet's, then the hosts' */
    size_t series_count;
};

struct bf_load_history *bf_load_history_new(void)
{
    struct bf_load_history *history = BF_NEW(struct bf_load_history);
    history->interval_ms = FINEST_MS;
    BF_APPEND(history->series, history->series_count)->host = NULL;
    return history;
}

void bf_load_history_free(struct bf_load_history *history)
{
    for (size_t i = 0; i < history->series_count; i++)
        free(history->series[i].host);
    free(history->series);
    free(history);
}

/* Keeps every second sample or, once that would be too coarse, all but the oldest. */
static void make_room(struct bf_load_history *history)
{
    size_t step = history->interval_ms < COARSEST_MS ? 2 : 1;
    history->interval_ms *= step;
    history->count = 0;
    for (size_t from = 1; from < SAMPLES; from += step, history->count++) {
        history->times[history->count] = history->times[from];
        for (size_t i = 0; i < history->series_count; i++)
            history->series[i].loads[history->count] = history->series[i].loads[from];
    }
}

static bool is_blank(const struct bf_load_history *history, const struct series *series)
{
    for (size_t i = 0; i <= history->count; i++)
        if (series->loads[i].known)
            return false;
    return true;
}

/* NULL when there is no room. A host that has been gone for the whole span gives up its place. */
static struct series *series_of(struct bf_load_history *history, const char *host)
{
    for (size_t i = 1; i < history->series_count; i++)
        if (bf_same(history->series[i].host, host))
            return &history->series[i];
    if (history->series_count <= MAX_HOSTS)
        BF_APPEND(history->series, history->series_count)->host = NULL;
    for (struct series *series = history->series + history->series_count - 1;
         series != history->series; series--) {
        if (is_blank(history, series)) {
            bf_replace(&series->host, host);
            return series;
        }
    }
    return NULL;
}

static void add_load(struct load *load, const cJSON *host)
{
    load->known = true;
    for (size_t i = 0; i < BF_COUNT(figures); i++)
        load->values[i] += bf_json_number(host, figures[i].key, 0) / figures[i].unit;
}

int64_t bf_load_history_add(struct bf_load_history *history, int64_t now_ms, const cJSON *hosts)
{
    if (history->count == SAMPLES)
        make_room(history);
    size_t at = history->count;
    history->times[at] = now_ms;
    for (size_t i = 0; i < history->series_count; i++)
        history->series[i].loads[at] = (struct load){0};
    const cJSON *host;
    cJSON_ArrayForEach(host, hosts) {
        if (bf_same(bf_json_text(host, "state"), "lost"))
            continue;
        struct series *series = series_of(history, bf_json_text(host, "name"));
        if (series != NULL)
            add_load(&series->loads[at], host);
        add_load(&history->series[0].loads[at], host);
    }
    history->count++;
    return history->interval_ms;
}

/* As raw text, which is far cheaper on the loop than a node for each number. */
static cJSON *series_json(const struct bf_load_history *history, const struct series *series)
{
    BF_BUFFER text = {0};
    for (size_t i = 0; i < history->count; i++) {
        const float *v = series->loads[i].values;
        bf_buffer_add_text(&text, i > 0 ? "," : "");
        if (series->loads[i].known)
            bf_buffer_printf(&text, "[%.2f,%.2f,%.2f,%.0f,%.0f,%.0f]", v[0], v[1], v[2], v[3], v[4],
                             v[5]);
        else
            bf_buffer_add_text(&text, "null");
    }
    BF_FREE char *array = bf_format("[%s]", bf_buffer_text(&text));
    return cJSON_CreateRaw(array);
}

cJSON *bf_load_history_json(const struct bf_load_history *history)
{
    cJSON *json = cJSON_CreateObject();
    cJSON *times = cJSON_AddArrayToObject(json, "times");
    for (size_t i = 0; i < history->count; i++)
        cJSON_AddItemToArray(times, cJSON_CreateNumber(history->times[i]));
    bf_json_set(json, "fleet", series_json(history, &history->series[0]));
    cJSON *hosts = cJSON_AddObjectToObject(json, "hosts");
    for (size_t i = 1; i < history->series_count; i++)
        bf_json_set(hosts, history->series[i].host, series_json(history, &history->series[i]));
    return json;
}
