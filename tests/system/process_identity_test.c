/* A child's user and groups. Most of this needs root. */
#include "tests/support/files.h"
#include "tests/support/threads.h"

#include <fcntl.h>
#include <grp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#ifdef __linux__
#include <linux/capability.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#endif

#define SHELL(script) ((const char *[]){"sh", "-c", script, NULL})

/* They do not fit in 16 bits. */
static const uid_t user = 70001;
static const gid_t group = 70002, extras[] = {70004, 70003}, parents_extra = 70005;
static const uid_t root = 0;
static const gid_t roots_group = 0;

static bool can_take_the_ids(void)
{
    return setgroups(1, &group) == 0 && setgid(group) == 0 && setuid(user) == 0;
}

/* Also puts this process in a group that no child may keep by accident. */
static void need_root(void)
{
    pid_t child = fork();
    if (child == 0)
        _exit(!can_take_the_ids());
    int status;
    ck_assert_int_eq(waitpid(child, &status, 0), child);
    if (status != 0)
        skip_test("only root can give a child another identity");
    ck_ok(setgroups(2, (gid_t[]){getegid(), parents_extra}));
}

/* Returns the error of the spawn, or the child's status. */
static int run_on(rota_loop *own, const char *const *argv, rota_process_options options)
{
    struct outcome got = {0};
    int error = rota_process_spawn(own, argv, &options, record_status, &got, NULL);
    rota_loop_run(own);
    return error ? error : got.status;
}

/* The real and effective user, the same of the group, and then all the groups in order. */
static const char *identity_of_child(rota_process_options options)
{
    static char text[256];
    int fds[2];
    ck_ok(pipe(fds));
    options.output = (rota_stdio){ROTA_STDIO_FD, fds[1]};
    options.directory = "/";
    const char *script =
        "echo $(id -ru; id -u; id -rg; id -g) $(printf '%s\\n' $(id -G) | sort -u)";
    ck_ok(run_on(loop, SHELL(script), options));
    close(fds[1]);
    memset(text, 0, sizeof text);
    ck_assert_int_gt(read(fds[0], text, sizeof text - 1), 0);
    close(fds[0]);
    return text;
}

START_TEST(the_child_has_the_ids_that_were_given_and_no_others)
{
    need_root();
    rota_process_options options = {.user = &user, .group = &group};
    ck_assert_str_eq(identity_of_child(options), "70001 70001 70002 70002 70002\n");
    options.extra_groups = extras;
    options.extra_group_count = 2;
    ck_assert_str_eq(identity_of_child(options), "70001 70001 70002 70002 70002 70003 70004\n");
    ck_assert_str_eq(identity_of_child((rota_process_options){.group = &group}),
                     "0 0 70002 70002 70002\n");
    ck_assert_str_eq(identity_of_child((rota_process_options){0}), "0 0 0 0 0 70005\n");
}

START_TEST(zero_is_an_id_like_any_other)
{
    need_root();
    ck_ok(setregid(group, group));
    ck_ok(setreuid(user, root));
    ck_assert_str_eq(
        identity_of_child((rota_process_options){.user = &root, .group = &roots_group}),
        "0 0 0 0 0\n");
    ck_assert(getuid() == user && getgid() == group);
}

START_TEST(the_directory_and_the_program_are_reached_as_the_new_user)
{
    need_root();
    enter_scratch_directory();
    ck_ok(chmod(".", 0755));
    ck_ok(mkdir("private", 0700));
    put_text("program", "#!/bin/sh\n");
    ck_ok(chmod("program", 0700));
    rota_process_options options = {.user = &user, .group = &group};
    ck_assert_int_eq(run_on(loop, (const char *[]){"./program", NULL}, options), -EACCES);
    options.directory = "private";
    ck_assert_int_eq(run_on(loop, SHELL(":"), options), -EACCES);
    options.directory = ".";
    ck_ok(run_on(loop, SHELL(":"), options));
}

static int witness[2];

static bool is_refused_without_privilege(void)
{
    if (geteuid() == root && !can_take_the_ids())
        return false;
    rota_process_options options = {.output = {ROTA_STDIO_FD, witness[1]}, .group = &roots_group};
    if (rota_loop_new(NULL, &loop) != 0 || run_on(loop, SHELL("echo ran"), options) != -EPERM)
        return false;
    /* Its own ids are refused too, since its other groups cannot be dropped. */
    options.user = &(uid_t){getuid()};
    options.group = &(gid_t){getgid()};
    return run_on(loop, SHELL("echo ran"), options) == -EPERM && wait(NULL) < 0;
}

START_TEST(without_the_right_the_program_never_runs)
{
    if (geteuid() == root)
        need_root();
    ck_ok(pipe(witness));
    assert_in_child(is_refused_without_privilege);
    close(witness[1]);
    ck_assert_int_eq(read(witness[0], &(char){0}, 1), 0);
    close(witness[0]);
}

START_TEST(an_identity_that_is_partial_or_means_no_change_is_refused)
{
    const rota_process_options cases[] = {
        {.user = &user},
        {.extra_groups = extras, .extra_group_count = 1},
        {.user = &(uid_t){(uid_t)-1}, .group = &group},
        {.user = &user, .group = &(gid_t){(gid_t)-1}},
        {.group = &group, .extra_group_count = 1},
        {.group = &group, .extra_groups = extras, .extra_group_count = SIZE_MAX},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++)
        ck_assert_int_eq(run_on(loop, SHELL(":"), cases[i]), -EINVAL);
}

START_TEST(a_failed_allocation_is_reported)
{
    need_root();
    int status;
    size_t n = 0;
    do {
        remake_loop((rota_loop_options){0});
        fail_allocation(++n);
        status = run_on(loop, SHELL("exit 7"), (rota_process_options){.group = &group});
    } while (status == -ENOMEM);
    fail_allocation(0);
    ck_assert(status == 7 && n > 3);
}

static bool is_dumpable(void)
{
#ifdef __linux__
    return prctl(PR_GET_DUMPABLE) == 1;
#else
    return !issetugid();
#endif
}

/* Returns NULL if each child had the user, and this thread kept its own. */
static void *spawn_several(void *id)
{
    rota_loop *own;
    if (rota_loop_new(NULL, &own) != 0)
        return id;
    char script[64];
    snprintf(script, sizeof script, "test $(id -u) = %u", (unsigned)*(uid_t *)id);
    rota_process_options options = {.user = id, .group = &group, .directory = "/"};
    bool right = true;
    for (int i = 0; i < 8; i++)
        right &= run_on(own, SHELL(script), options) == 0 && geteuid() == root;
    rota_loop_free(own);
    return right ? NULL : id;
}

START_TEST(threads_spawn_as_different_users_and_the_program_is_unchanged)
{
    need_root();
    bool was_dumpable = is_dumpable();
    gid_t own_group = getegid(), groups[8];
    uid_t users[] = {user, user + 10, user + 20};
    pthread_t threads[3];
    for (int i = 0; i < 3; i++)
        ck_ok(pthread_create(&threads[i], NULL, spawn_several, &users[i]));
    for (int i = 0; i < 3; i++) {
        void *failed;
        ck_ok(pthread_join(threads[i], &failed));
        ck_assert_ptr_null(failed);
    }
    ck_assert(getuid() == root && geteuid() == root && getegid() == own_group);
    ck_assert(getgroups(8, groups) == 2 &&
              (groups[0] == parents_extra || groups[1] == parents_extra));
    ck_assert(is_dumpable() == was_dumpable);
}

#ifdef __linux__

START_TEST(the_program_dumps_core_if_and_only_if_it_did_before)
{
    need_root();
    ck_ok(prctl(PR_SET_DUMPABLE, (long)_i));
    rota_process_options options = {.user = &user, .group = &group, .directory = "/"};
    ck_ok(run_on(loop, SHELL(":"), options));
    ck_assert_int_eq(is_dumpable(), _i);
    ck_assert_int_eq(run_on(loop, (const char *[]){"/missing", NULL}, options), -ENOENT);
    ck_assert_int_eq(is_dumpable(), _i);
}

enum { SETS_GROUPS = 1U << CAP_SETGID, SETS_USERS = 1U << CAP_SETUID };

/* As a service manager starts a supervisor that is not root. */
static bool become_user_with(unsigned capabilities)
{
    struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct sets[2] = {{capabilities, capabilities, capabilities}};
    return prctl(PR_SET_KEEPCAPS, 1L) == 0 && can_take_the_ids() &&
           syscall(SYS_capset, &header, sets) == 0 &&
           prctl(PR_CAP_AMBIENT, PR_CAP_AMBIENT_RAISE, (long)CAP_SETGID, 0L, 0L) == 0 &&
           chdir("/") == 0 && rota_loop_new(NULL, &loop) == 0;
}

static bool passes_on_no_capability(void)
{
    const char *const *has_none = SHELL("grep -q '^CapPrm:.0*$' /proc/self/status");
    rota_process_options options = {.user = &(uid_t){user + 10}, .group = &group};
    return become_user_with(SETS_GROUPS | SETS_USERS) &&
           run_on(loop, has_none, (rota_process_options){0}) == 1 &&
           run_on(loop, has_none, options) == 0;
}

START_TEST(the_new_user_does_not_get_the_programs_capabilities)
{
    need_root();
    assert_in_child(passes_on_no_capability);
}

static bool is_refused_at_the_user(void)
{
    rota_process_options options = {.user = &root, .group = &roots_group};
    return become_user_with(SETS_GROUPS) && run_on(loop, SHELL(":"), options) == -EPERM;
}

START_TEST(setting_the_groups_but_not_the_user_is_a_failure)
{
    need_root();
    assert_in_child(is_refused_at_the_user);
}

#endif

void add_tests(void)
{
    add_test(the_child_has_the_ids_that_were_given_and_no_others);
    add_plain_test(zero_is_an_id_like_any_other);
    add_plain_test(the_directory_and_the_program_are_reached_as_the_new_user);
    add_plain_test(without_the_right_the_program_never_runs);
    add_plain_test(an_identity_that_is_partial_or_means_no_change_is_refused);
    add_plain_test(a_failed_allocation_is_reported);
    add_test(threads_spawn_as_different_users_and_the_program_is_unchanged);
#ifdef __linux__
    add_loop_test(the_program_dumps_core_if_and_only_if_it_did_before, 2);
    add_plain_test(the_new_user_does_not_get_the_programs_capabilities);
    add_plain_test(setting_the_groups_but_not_the_user_is_a_failure);
#endif
}
