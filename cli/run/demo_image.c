#include "cli/run/demo_image.h"

#include "base/blob_writer.h"
#include "base/files.h"
#include "base/log.h"
#include "base/process.h"
#include "base/tarball.h"
#include "base/text.h"
#include "base/units.h"
#include "worker/sandbox/engines.h"
#include "worker/sandbox/spawn.h"

#include <link.h>
#include <string.h>

#define IMAGE "boxfleet-demo"
#define ROOT_LABEL "boxfleet.demo.root"

/* A program that names no loader needs no library, and so runs in an empty image. */
static bool is_static(const struct bf_buffer *program)
{
    ElfW(Ehdr) header;
    if (program->length < sizeof header || memcmp(program->data, ELFMAG, SELFMAG) != 0)
        return false;
    memcpy(&header, program->data, sizeof header);
    for (size_t i = 0; i < header.e_phnum; i++) {
        ElfW(Phdr) segment;
        size_t offset = header.e_phoff + i * sizeof segment;
        if (offset > program->length - sizeof segment)
            return false;
        memcpy(&segment, program->data + offset, sizeof segment);
        if (segment.p_type == PT_INTERP)
            return false;
    }
    return true;
}

/* Returns its path, for the caller to free, or NULL. */
static char *read_busybox(struct bf_buffer *program, struct bf_err *err)
{
    static const char *const names[] = {"busybox", "busybox.static", "/bin/busybox",
                                        "/sbin/busybox"};
    for (size_t i = 0; i < BF_COUNT(names); i++) {
        BF_FREE char *path = bf_find_program(names[i]);
        if (path != NULL && bf_file_read(path, 64 * BF_MIB, program, err) == 0 &&
            is_static(program))
            return BF_TAKE(path);
        bf_buffer_free(program);
    }
    bf_err_set(err, BF_EINPUT,
               "the image is made from a static BusyBox, and there is none on PATH; install one, "
               "for example with `apt-get install busybox-static`");
    return NULL;
}

static int add_busybox(struct bf_blob_writer *writer, struct bf_err *err)
{
    BF_BUFFER program = {0};
    BF_FREE char *path = read_busybox(&program, err);
    const char *argv[] = {path, "--list", NULL};
    BF_PROCESS list = {.argv = argv};
    if (argv[0] == NULL || bf_process_check(&list, err) < 0 ||
        bf_blob_add_bytes(writer, "bin/busybox", 0755, program.data, program.length, err) < 0)
        return -1;
    BF_STRINGS applets = {0};
    bf_strings_split(&applets, bf_buffer_text(&list.out), "\n");
    for (size_t i = 0; i < applets.count; i++) {
        BF_FREE char *name = bf_path_join("bin", applets.items[i]);
        struct bf_entry link = {
            .name = name, .type = BF_ENTRY_SYMLINK, .mode = 0777, .target = "busybox"};
        if (!bf_same(name, "bin/busybox") && bf_blob_begin(writer, &link, err) < 0)
            return -1;
    }
    return 0;
}

/* tasks/NAME/project/FILE becomes /projects/NAME/FILE. */
static int add_projects(struct bf_blob_writer *writer, struct bf_err *err)
{
    for (const struct bf_embedded *file = bf_examples; file->name != NULL; file++) {
        BF_STRINGS parts = {0};
        bf_strings_split(&parts, file->name, "/");
        if (parts.count != 4 || !bf_same(parts.items[2], "project"))
            continue;
        BF_FREE char *name = bf_format("projects/%s/%s", parts.items[1], parts.items[3]);
        if (bf_blob_add_bytes(writer, name, 0644, file->data, file->size, err) < 0)
            return -1;
    }
    return 0;
}

static int add_copy(struct bf_blob_writer *writer, const char *path, struct bf_err *err)
{
    BF_BUFFER file = {0};
    if (bf_file_read(path, 64 * BF_MIB, &file, err) < 0)
        return -1;
    return bf_blob_add_bytes(writer, path + 1, 0755, file.data, file.length, err);
}

/* What the built-in harnesses expect of an image. The libraries lie beside bash's libc. */
static int add_bash_and_libraries(struct bf_blob_writer *writer, struct bf_err *err)
{
    static const char *const libraries[] = {"libm.so.6",       "libdl.so.2",    "librt.so.1",
                                            "libpthread.so.0", "libutil.so.1",  "libgcc_s.so.1",
                                            "libstdc++.so.6",  "libresolv.so.2"};
    BF_PROCESS needs = {.argv = (const char *[]){"ldd", "/bin/bash", NULL}};
    if (bf_process_check(&needs, err) < 0)
        return bf_wrap(err, "the image needs this machine's bash, unless --image names another");
    BF_STRINGS paths = {0};
    bf_strings_split(&paths, bf_buffer_text(&needs.out), " \t\n");
    for (size_t i = 0, count = paths.count; i < count; i++) {
        BF_FREE char *folder =
            bf_ends_with(paths.items[i], "/libc.so.6") ? bf_path_parent(paths.items[i]) : NULL;
        for (size_t k = 0; folder != NULL && k < BF_COUNT(libraries); k++)
            bf_strings_addf(&paths, "%s/%s", folder, libraries[k]);
    }
    bf_strings_add(&paths, "/bin/bash");
    bf_strings_sort_unique(&paths);
    for (size_t i = 0; i < paths.count; i++)
        if (paths.items[i][0] == '/' && bf_is_file(paths.items[i]) &&
            add_copy(writer, paths.items[i], err) < 0)
            return -1;
    static const struct bf_entry more[] = {
        {"app", BF_ENTRY_FOLDER, .mode = 0777},
        {"var/tmp", BF_ENTRY_FOLDER, .mode = 0777},
        {"usr/bin/env", BF_ENTRY_SYMLINK, .mode = 0777, .target = "/bin/busybox"}};
    for (size_t i = 0; i < BF_COUNT(more); i++)
        if (bf_blob_begin(writer, &more[i], err) < 0)
            return -1;
    return 0;
}

typedef int image_filler(struct bf_blob_writer *writer, struct bf_err *err);

static int pack_root(const char *blobs, image_filler *fill, struct bf_blob *root,
                     struct bf_err *err)
{
    static const char passwd[] = "root:x:0:0::/tmp:/bin/sh\n";
    static const struct bf_entry tmp = {"tmp", BF_ENTRY_FOLDER, .mode = 0777};
    BF_BLOB_WRITER *writer = bf_blob_writer_new(blobs, NULL);
    if (add_busybox(writer, err) < 0 || fill(writer, err) < 0 ||
        bf_blob_add_bytes(writer, "etc/passwd", 0644, passwd, strlen(passwd), err) < 0 ||
        bf_blob_begin(writer, &tmp, err) < 0)
        return -1;
    return bf_blob_finish(writer, root, err);
}

/* Returns a descriptor, or -1. */
static int plain_tarball(const char *blobs, const char *blob, struct bf_err *err)
{
    BF_TARBALL tarball = {0};
    BF_BLOB_READER *reader = bf_blob_open(blobs, blob, err);
    if (reader == NULL || bf_tarball_start(&tarball, blobs, err) < 0)
        return -1;
    struct bf_entry entry;
    int more;
    while ((more = bf_blob_next(reader, &entry, err)) > 0) {
        if (bf_tarball_add_entry(&tarball, &entry, reader, err) < 0)
            return -1;
    }
    return more < 0 ? -1 : bf_tarball_finish(&tarball, err);
}

static bool has_image_of(struct bf_engine *engine, const char *image, const char *root)
{
    BF_IMAGE_FACTS facts = {0};
    struct bf_err absent;
    return engine->inspect_image(engine, image, &facts, &absent) == 0 &&
           bf_same(bf_json_text(facts.config.labels, ROOT_LABEL), root);
}

static int make_image(const char *image, image_filler *fill, const char *home, const char *blobs,
                      struct bf_err *err)
{
    BF_ENGINE *engine = bf_engine_open(NULL, home, err);
    struct bf_blob root;
    if (engine == NULL || pack_root(blobs, fill, &root, err) < 0)
        return -1;
    if (has_image_of(engine, image, root.name.hex))
        return 0;

    bf_log(BF_INFO, "making the image %s from this machine's BusyBox", image);
    BF_CLOSE int fd = plain_tarball(blobs, root.name.hex, err);
    if (fd < 0)
        return -1;
    BF_JSON *labels = cJSON_CreateObject();
    bf_json_set_text(labels, ROOT_LABEL, root.name.hex);
    struct bf_image_config config = {.env = {(char *[]){"PATH=/bin"}, 1}, .labels = labels};
    return engine->import_image(engine, image, fd, &config, err);
}

int bf_demo_make_image(const char *home, const char *blobs, struct bf_err *err)
{
    return make_image(IMAGE, add_projects, home, blobs, err);
}

int bf_harness_test_make_image(const char *home, const char *blobs, struct bf_err *err)
{
    return make_image(BF_HARNESS_TEST_IMAGE, add_bash_and_libraries, home, blobs, err);
}
