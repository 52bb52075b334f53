/* The init's look-up of users, on this machine's own /etc/passwd, which it only reads. */
#include "check.h"

#include "base/files.h"

/* NOLINTBEGIN(bugprone-suspicious-include): the init is a program of its own, not a library. */
#include "worker/init/loop.c"
#include "worker/init/paths.c"
#include "worker/init/users.c"
/* NOLINTEND(bugprone-suspicious-include) */

#include <pthread.h>
#include <pwd.h>

struct asker {
    const char *name;
    uid_t uid;
    gid_t gid;
    int wrong_answers;
    pthread_t thread;
};

static void *ask_often(void *context)
{
    struct asker *asker = context;
    for (int i = 0; i < 10000; i++) {
        struct user user;
        users_find_owner(asker->name, &user);
        asker->wrong_answers += user.uid != asker->uid || user.gid != asker->gid;
    }
    return NULL;
}

static void threads_that_look_up_at_once_each_get_their_own_user(void **state BF_UNUSED)
{
    struct asker askers[] = {{.name = "daemon"}, {.name = "nobody"}, {.name = "bin"}};
    for (size_t i = 0; i < BF_COUNT(askers); i++) {
        const struct passwd *entry = getpwnam(askers[i].name);
        assert_non_null(entry);
        askers[i].uid = entry->pw_uid;
        askers[i].gid = entry->pw_gid;
    }
    for (size_t i = 0; i < BF_COUNT(askers); i++)
        assert_int_equal(pthread_create(&askers[i].thread, NULL, ask_often, &askers[i]), 0);
    for (size_t i = 0; i < BF_COUNT(askers); i++)
        pthread_join(askers[i].thread, NULL);
    for (size_t i = 0; i < BF_COUNT(askers); i++)
        assert_int_equal(askers[i].wrong_answers, 0);
}

static void a_table_past_the_limit_has_no_rows(void **state BF_UNUSED)
{
    BF_FILE *file = tmpfile();
    assert_true(dprintf(fileno(file), "agent:x:1000:1000::/:\n") > 0);
    BF_FREE char *path = bf_format("/proc/self/fd/%d", fileno(file));
    for (int excess = 0; excess <= 1; excess++) {
        assert_int_equal(ftruncate(fileno(file), MAX_TABLE_BYTES + excess), 0);
        TABLE table = open_table(path);
        assert_int_equal(next_row(&table), excess == 0);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(threads_that_look_up_at_once_each_get_their_own_user),
        cmocka_unit_test(a_table_past_the_limit_has_no_rows),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
