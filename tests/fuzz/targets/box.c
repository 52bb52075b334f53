/* What comes out of a box: its init's frames, its changes, its verifier's reward and the
 * findings of a search for leaks. */
#include "fuzz.h"

#include "base/blob_reader.h"
#include "base/files.h"
#include "base/tarball.h"
#include "base/text.h"
#include "bench/experiment/leaks.h"
#include "bench/run/reward.h"
#include "project/changes_private.h"
#include "project/commits.h"
#include "project/git.h"
#include "proto/prerequisite.h"
#include "worker/files/box_files.h"
#include "worker/link/transcript.h"
#include "worker/sandbox/images/layer.h"
#include "worker/sandbox/images/store.h"

#include <fcntl.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <zstd.h>

static void read_frame(const struct bf_frame *frame)
{
    BF_STRINGS arguments = {0};
    bf_link_texts(frame, "arg", &arguments);
    assert(bf_same(bf_link_text(frame, "arg"), arguments.count > 0 ? arguments.items[0] : NULL));

    struct bf_stream_end end = {0};
    bf_exit_read(frame, &end);
    fuzz_check_record(&bf_stream_end_shape, &end);
    bf_record_free(&bf_stream_end_shape, &end);
    struct bf_err err;
    bf_stream_read_end(frame, &end, &err);
    bf_record_free(&bf_stream_end_shape, &end);
}

static bool fuzz_frames(const char *input, size_t length)
{
    struct bf_frame frame;
    for (long size; (size = bf_frame_parse(input, length, &frame)) > 0; input += size) {
        assert((size_t)size <= length);
        length -= size;
        /* A copy of the exact size, so that a read past the frame is caught. */
        BF_FREE char *payload = bf_realloc(NULL, frame.length + (frame.length == 0), 1);
        frame.data = memcpy(payload, frame.data, frame.length);
        read_frame(&frame);
    }
    return length == 0;
}

/* The answer to a WALK with contents, as a collect step reads it. */
static bool fuzz_walk(const char *input, size_t length)
{
    BF_FREE struct bf_box_files *files = BF_NEW(struct bf_box_files);
    files->in = fmemopen((void *)input, length, "r");
    files->out = fmemopen(NULL, 1024, "w+");
    bf_box_walk(files,
                &(struct bf_walk_request){.name = ".", .flags = BF_WALK_CONTENTS, .entries = 20});
    struct bf_link_item item;
    struct bf_err err;
    int status;
    while ((status = bf_box_next(files, &item, &err)) > 0) {
        struct bf_entry entry = bf_box_entry(&item);
        assert(bf_is_entry_name(entry.name));
        struct bf_frame piece;
        while ((status = bf_box_read(files, &piece, &err)) > 0)
            entry.size -= (int64_t)piece.length;
        if (status < 0)
            break;
        assert(entry.size == 0);
    }
    bf_box_files_end(files);
    return status == 0;
}

/* A tarball from anyone, unpacked. */
static bool fuzz_blob(const char *input, size_t length)
{
    struct bf_digest name = bf_sha256(input, length);
    BF_FREE char *packed = bf_calloc(ZSTD_compressBound(length), 1);
    BF_FREE char *path = bf_blob_path("blobs", name.hex);
    fuzz_put(path, packed, ZSTD_compress(packed, ZSTD_compressBound(length), input, length, 1));
    struct bf_unpack_options limits = {.max_bytes = BF_MIB, .max_entries = 50};
    struct bf_err err;
    bool unpacked = bf_blob_unpack("blobs", name.hex, "around/tree", &limits, &err) == 0;
    BF_STRINGS beside = {0};
    bf_list_folder("around", &beside, &err);
    assert(beside.count == unpacked);
    bf_remove_tree("around", &err);
    bf_remove_tree("blobs", &err);
    return unpacked;
}

/* An image's layer, which may be compressed. */
static bool fuzz_layer(const char *input, size_t length)
{
    struct bf_err err;
    fuzz_put("layer", input, length);
    bf_make_folders("around/tree", 0700, &err);
    BF_CLOSE int root = open("around/tree", O_RDONLY | O_DIRECTORY);
    BF_LAYER layer = {.root = root, .opaque_key = "user.overlay.opaque"};
    BF_TAR_READER *stream = bf_images_open_layer("layer");
    bool unpacked = bf_layer_extract(&layer, stream, &err) == 0;
    BF_STRINGS beside = {0};
    bf_list_folder("around", &beside, &err);
    assert(beside.count == 1);
    bf_remove_tree("around", &err);
    return unpacked;
}

static void check_stored_image(const char *config)
{
    BF_IMAGE_FACTS facts = {0};
    BF_STRINGS files = {0};
    struct bf_err err;
    int status = bf_images_find("around/store", "image", &facts, &files, &err);
    assert(status == 0 && files.count == facts.layers.count);
    assert(bf_ends_with(facts.id, bf_sha256(config, strlen(config)).hex));
    for (size_t i = 0; i < files.count; i++) {
        BF_FREE char *path = bf_images_file("around/store", files.items[i]);
        assert(bf_is_file(path) && bf_is_digest(files.items[i] + strlen(BF_DIGEST_PREFIX)));
        assert(bf_is_digest(facts.layers.items[i] + strlen(BF_DIGEST_PREFIX)));
    }
    fuzz_check_record(&bf_image_config_shape, &facts.config);
}

/* An image's manifest and configuration. The digests of its files are all 0s for the configuration,
 * and all 1s or 2s for a layer. */
static bool fuzz_image(const char *input, size_t length)
{
    BF_BUFFER manifest = fuzz_part(input, length, 0);
    BF_BUFFER config = fuzz_part(input, length, 1);
    fuzz_put("around/came/manifest.json", manifest.data, manifest.length);
    for (int digit = '0'; digit <= '2'; digit++) {
        struct bf_digest name = {0};
        memset(name.hex, digit, sizeof name.hex - 1);
        BF_FREE char *path = bf_path_join("around/came", name.hex);
        fuzz_put(path, config.data, digit == '0' ? config.length : 0);
    }
    struct bf_err err;
    bf_make_folders("around/store/blobs/sha256", 0700, &err);
    bool added = bf_images_read_folder("around/store", "around/came", "image", &err) == 0;
    if (added)
        check_stored_image(config.data);
    BF_STRINGS beside = {0};
    bf_list_folder("around", &beside, &err);
    assert(beside.count == 2);
    bf_remove_tree("around", &err);
    return added;
}

/* Each line is a letter and a path: f is a file, with its lines after tabs; d a folder; l a
 * symlink; x was deleted, and s skipped. */
static int add_change(struct bf_blob_writer *writer, char *line, struct bf_err *err)
{
    char kind = *line++;
    if (kind == 'x' || kind == 's')
        return bf_blob_add_bytes(writer, kind == 'x' ? BF_CHANGES_DELETED : BF_CHANGES_SKIPPED,
                                 0644, line, strlen(line) + 1, err);
    BF_FREE char *name = bf_format(BF_CHANGES_FILES "%s", strsep(&line, "\t"));
    for (char *tab = line; tab != NULL && (tab = strchr(tab, '\t')) != NULL;)
        *tab = '\n';
    if (kind == 'f')
        return bf_blob_add_bytes(writer, name, 0644, line != NULL ? line : "",
                                 line != NULL ? strlen(line) : 0, err);
    struct bf_entry entry = {name,
                             kind == 'l' ? BF_ENTRY_SYMLINK : BF_ENTRY_FOLDER,
                             0755,
                             0,
                             kind == 'l' ? "elsewhere" : NULL,
                             0};
    return bf_blob_begin(writer, &entry, err);
}

static bool filter_changes(const char *raw)
{
    BF_STRINGS exclude = {0};
    bf_strings_add(&exclude, "tests/");
    struct bf_changes_request request = {
        .blobs = "blobs", .raw = raw, .originals = "originals", .exclude = &exclude};
    struct bf_err err;
    BF_CHANGE_SET set;
    if (bf_change_set_load(&set, &request, true, &err) < 0 || bf_change_set_compare(&set, &err) < 0)
        return false;
    struct bf_changes changes = {0};
    bf_change_set_filter(&set, &changes);
    free(changes.left_behind);
    free(changes.past_limit);
    for (size_t i = 0; i < set.count; i++) {
        const char *path = set.items[i].path;
        assert(set.items[i].fate != BF_KEPT ||
               (!bf_starts_with(path, "tests/") && !bf_starts_with(path, ".git/")));
    }
    BF_STRINGS wanted = {0};
    return bf_changes_wanted("blobs", raw, &wanted, &err) == 0;
}

static bool fuzz_changes(const char *input, BF_UNUSED size_t length)
{
    fuzz_put("originals/src/a", "a\n", 2);
    fuzz_put("originals/tests/t", "t\n", 2);
    BF_STRINGS lines = {0};
    bf_strings_split(&lines, input, "\n");
    BF_BLOB_WRITER *writer = bf_blob_writer_new("blobs", NULL);
    struct bf_err err;
    for (size_t i = 0; i < lines.count; i++)
        if (add_change(writer, lines.items[i], &err) < 0)
            return false;
    struct bf_blob raw;
    bool accepted = bf_blob_finish(writer, &raw, &err) == 0 && filter_changes(raw.name.hex);
    bf_remove_tree("blobs", &err);
    return accepted;
}

/* reward.txt, reward.json and the key. */
static bool fuzz_reward(const char *input, size_t length)
{
    BF_BUFFER text = fuzz_part(input, length, 0);
    BF_BUFFER json = fuzz_part(input, length, 1);
    BF_BUFFER key = fuzz_part(input, length, 2);
    struct bf_reward reward =
        bf_reward_read(text.data, json.data, key.length > 0 ? key.data : NULL, true);
    cJSON_Delete(reward.all);
    bool given = reward.state == BF_REWARD_GIVEN;
    assert(given ? isfinite(reward.value) && reward.value >= 0 : isnan(reward.value));
    return given;
}

static bool opens_gate(struct bf_prerequisite need, double least, const struct bf_result *so_far)
{
    need.least = least;
    return bf_step_may_begin(&(struct bf_step){.needs = &need, .need_count = 1}, so_far, NULL);
}

/* The same three parts. The worker's gate before a step must read the reward as the grader does. */
static bool fuzz_prerequisite(const char *input, size_t length)
{
    BF_BUFFER text = fuzz_part(input, length, 0);
    BF_BUFFER json = fuzz_part(input, length, 1);
    BF_BUFFER part = fuzz_part(input, length, 2);
    char *key = part.length > 0 ? part.data : "reward";
    BF_JSON *texts = cJSON_CreateObject();
    bf_json_set_text(texts, "reward.txt", text.data);
    bf_json_set_text(texts, "reward.json", json.data);
    const struct bf_result so_far = {.texts = texts};
    char *files[] = {"reward.json", "reward.txt"};
    struct bf_prerequisite any = {.texts = {.items = files, .count = 2}};
    struct bf_prerequisite keyed = {
        .texts = {.items = files, .count = bf_same(key, "reward") ? 2 : 1}, .key = key};

    bool has_number = opens_gate(keyed, -INFINITY, &so_far);
    assert(!has_number || opens_gate(any, 0, &so_far));
    assert(!opens_gate(keyed, INFINITY, &so_far));
    const char *deciding_keys[] = {NULL, key};
    for (size_t i = 0; i < BF_COUNT(deciding_keys); i++) {
        struct bf_reward reward = bf_reward_read(text.data, json.data, deciding_keys[i], true);
        double value = bf_json_number(reward.all, key, NAN);
        cJSON_Delete(reward.all);
        if (reward.state == BF_REWARD_GIVEN && isfinite(value))
            assert(opens_gate(keyed, value, &so_far) &&
                   !opens_gate(keyed, nextafter(value, INFINITY), &so_far));
    }
    return has_number;
}

static void check_leak_warnings(const struct bf_draft *draft)
{
    size_t copies = 0, histories = 0;
    for (size_t i = 0; i < draft->problems.count; i++) {
        const char *text = draft->problems.items[i].text;
        assert(strlen(text) < 1000 && strchr(text, '\n') == NULL);
        copies += bf_starts_with(text, "task: the image already holds");
        histories += bf_starts_with(text, "task: the git history of");
    }
    assert(draft->problems.faults == 0 && copies <= 3);
    assert(draft->leaks == (copies + histories > 0) || draft->problems.warnings > BF_MAX_PROBLEMS);
}

static bool finds_leak(const struct bf_leak_search *search, const char *output)
{
    struct bf_draft draft = {.folder = "task"};
    bf_leak_search_judge(search, output, &draft);
    check_leak_warnings(&draft);
    bf_problems_free(&draft.problems);
    return draft.leaks;
}

/* What leaks.sh prints, where "aa" is the sum of solve.sh and "bb" that of a file which the
 * solution moved from "draft". Accepted if it shows a leak. */
static bool fuzz_leaks(const char *input, BF_UNUSED size_t length)
{
    BF_AUTO(bf_leak_search_free) struct bf_leak_search search = {0};
    assert(!finds_leak(&search, input) || strstr(input, "commits\t") != NULL);
    search.scripts = cJSON_Parse("{\"aa\": \"solve.sh\"}");
    search.written = cJSON_Parse("{\"bb\": \"answer\"}");
    bf_strings_split(&search.touched, "answer draft", " ");
    bool leaks = finds_leak(&search, input);
    /* No later line may take a finding back. */
    size_t half = strlen(input) / 2;
    BF_FREE char *start = bf_strndup(input, half + strcspn(input + half, "\n"));
    assert(leaks || !finds_leak(&search, start));
    return leaks;
}

/* The parts are the box's HEAD, packed-refs, one loose reference and the log of its stashes. */
static bool fuzz_references(const char *input, size_t length)
{
    static const char *const names[] = {"HEAD", "packed-refs", "refs/heads/a", "logs/refs/stash"};
    BF_REFERENCES references = {0};
    for (size_t i = 0; i < BF_COUNT(names); i++) {
        BF_BUFFER text = fuzz_part(input, length, i);
        bf_references_read(&references, names[i], bf_buffer_text(&text));
    }
    assert(references.moved.count <= BF_MAX_TIPS);
    for (size_t i = 0; i < references.moved.count; i++) {
        const struct bf_tip *tip = &references.moved.items[i];
        assert(bf_git_is_id(tip->id) && strpbrk(tip->name, " \n") == NULL);
    }
    return references.moved.count > 0;
}

const struct fuzz_target box_targets[] = {{"references", fuzz_references},
                                          {"frames", fuzz_frames},
                                          {"walk", fuzz_walk},
                                          {"blob", fuzz_blob},
                                          {"layer", fuzz_layer},
                                          {"image", fuzz_image},
                                          {"changes", fuzz_changes},
                                          {"reward", fuzz_reward},
                                          {"prerequisite", fuzz_prerequisite},
                                          {"leaks", fuzz_leaks},
                                          {0}};
