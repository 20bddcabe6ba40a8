/* Signal watchers. */
#include "tests/support/harness.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/wait.h>
#include <unistd.h>

static void note_signal(rota_signal watcher, int number, void *word)
{
    (void)watcher, (void)number;
    note(word);
}

static void note_and_close(rota_signal watcher, int number, void *word)
{
    note_signal(watcher, number, word);
    ck_ok(rota_signal_close(watcher));
}

static void note_close(rota_loop *unused, int status, void *arg)
{
    (void)unused, (void)arg;
    note(status == -ECANCELED ? "cancelled" : status ? "failed" : "closed");
}

static const rota_signal_options noting = {.on_signal = note_signal};
static const rota_signal_options once = {.on_signal = note_and_close, .on_close = note_close};

static rota_signal watch(int number, const rota_signal_options *options, const char *word)
{
    rota_signal watcher;
    ck_ok(rota_signal_watch(loop, number, options, (void *)word, &watcher));
    return watcher;
}

static void (*disposition_of(int number))(int)
{
    struct sigaction action;
    ck_ok(sigaction(number, NULL, &action));
    return action.sa_handler;
}

static int status_of(pid_t child)
{
    int status;
    ck_assert_int_eq(waitpid(child, &status, 0), child);
    return status;
}

START_TEST(a_signal_reaches_its_watchers_only_and_from_the_loop)
{
    watch(SIGUSR1, &noting, "one");
    watch(SIGUSR2, &noting, "other");
    watch(SIGUSR1, &noting, "one");
    errno = EDOM;
    ck_assert(raise(SIGUSR1) == 0 && errno == EDOM);
    ck_assert_str_eq(notes(), "");
    run_for_ms(10);
    ck_assert_str_eq(notes(), "one one");
}

START_TEST(repeats_coalesce_but_a_later_signal_is_never_lost)
{
    watch(SIGUSR1, &noting, "usr1");
    watch(SIGUSR2, &noting, "usr2");
    for (int i = 0; i < 20000; i++)
        raise(SIGUSR1);
    raise(SIGUSR2);
    run_for_ms(5);
    raise(SIGUSR1);
    run_for_ms(5);
    ck_assert_str_eq(notes(), "usr1 usr2 usr1");
}

START_TEST(a_watcher_hears_nothing_from_before_it_began)
{
    watch(SIGUSR1, &noting, "early");
    raise(SIGUSR1);
    watch(SIGUSR1, &noting, "late");
    run_for_ms(5);
    ck_assert_str_eq(notes(), "early");
}

START_TEST(run_returns_when_the_watcher_of_a_raised_signal_is_closed)
{
    rota_signal watcher = watch(SIGUSR1, &once, "signal");
    raise(SIGUSR1);
    ck_ok(rota_signal_close(watcher));
    ck_assert_int_eq(rota_signal_close(watcher), -ESTALE);
    ck_ok(rota_loop_run(loop));
    ck_assert_str_eq(notes(), "closed");
}

START_TEST(only_a_referenced_watcher_keeps_the_loop_alive)
{
    rota_signal watcher = watch(SIGUSR1, &once, "signal");
    ck_ok(rota_signal_unref(watcher));
    ck_ok(rota_loop_run(loop));
    ck_ok(rota_signal_ref(watcher));
    ck_assert_int_eq(rota_loop_step(loop, rota_ms(0)), 1);
    free_loop();
    ck_assert_str_eq(notes(), "cancelled");
    ck_assert(disposition_of(SIGUSR1) == SIG_DFL);
}

static volatile sig_atomic_t handled;

static void count_signal(int number)
{
    (void)number;
    handled++;
}

START_TEST(the_earlier_disposition_comes_back_with_the_last_close)
{
    void (*earlier)(int) = _i ? count_signal : SIG_IGN;
    signal(SIGUSR1, earlier);
    rota_signal first = watch(SIGUSR1, &noting, "first");
    watch(SIGUSR1, &once, "second");
    ck_ok(rota_signal_close(first));
    raise(SIGUSR1);
    ck_ok(rota_loop_run(loop));
    ck_assert_str_eq(notes(), "second closed");
    ck_assert(disposition_of(SIGUSR1) == earlier);
    raise(SIGUSR1);
    ck_assert_int_eq(handled, _i);
}

static atomic_bool job_has_begun;

static int wait_for_the_default_disposition(void *arg)
{
    (void)arg;
    job_has_begun = true;
    struct sigaction action;
    for (int tries = 0; tries < 10000; tries++) {
        if (sigaction(SIGUSR1, NULL, &action) == 0 && action.sa_handler == SIG_DFL)
            return 0;
        sleep_ms(1);
    }
    return -ETIMEDOUT;
}

START_TEST(a_loop_that_is_freed_gives_signals_back_before_it_waits_for_a_job)
{
    watch(SIGUSR1, &noting, "signal");
    ck_ok(rota_job_start(loop, wait_for_the_default_disposition, note_close, NULL, NULL));
    while (!job_has_begun)
        run_for_ms(1);
    free_loop();
    ck_assert_str_eq(notes(), "closed");
}
END_TEST

START_TEST(a_handler_installed_while_watching_is_kept)
{
    rota_signal watcher = watch(SIGUSR1, &noting, "signal");
    signal(SIGUSR1, count_signal);
    ck_ok(rota_signal_close(watcher));
    ck_assert(disposition_of(SIGUSR1) == count_signal);
}

static void *raise_later(void *unused)
{
    sleep_ms(20);
    raise(SIGUSR1);
    return unused;
}

START_TEST(a_signal_caught_by_another_thread_wakes_the_loop)
{
    watch(SIGUSR1, &once, "signal");
    pthread_t thread;
    ck_ok(pthread_create(&thread, NULL, raise_later, NULL));
    ck_ok(rota_loop_run(loop));
    ck_ok(pthread_join(thread, NULL));
    ck_assert_str_eq(notes(), "signal closed");
}

static atomic_int loops_told;

static void count_and_close(rota_signal watcher, int number, void *arg)
{
    (void)number, (void)arg;
    loops_told++;
    rota_signal_close(watcher);
}

/* Each round has a loop come and go while the other threads raise. */
static void *watch_and_raise(void *rounds)
{
    const rota_signal_options options = {.on_signal = count_and_close};
    for (int i = 0; i < *(int *)rounds; i++) {
        rota_loop *own;
        if (rota_loop_new(NULL, &own) || rota_signal_watch(own, SIGUSR1, &options, NULL, NULL))
            break;
        raise(SIGUSR1);
        rota_loop_run(own);
        rota_loop_free(own);
    }
    return NULL;
}

START_TEST(loops_on_several_threads_each_hear_the_signal)
{
    int rounds = 20;
    pthread_t threads[3];
    watch(SIGUSR1, &once, "main");
    for (int i = 0; i < 3; i++)
        ck_ok(pthread_create(&threads[i], NULL, watch_and_raise, &rounds));
    for (int i = 0; i < 3; i++)
        ck_ok(pthread_join(threads[i], NULL));
    ck_ok(rota_loop_run(loop));
    ck_assert_int_eq(loops_told, 3 * rounds);
    ck_assert_str_eq(notes(), "main closed");
}

START_TEST(a_forked_child_frees_the_loop_and_watches_with_its_own)
{
    rota_signal inherited = watch(SIGUSR1, &once, "parent");
    raise(SIGUSR1);
    pid_t child = fork();
    if (child == 0) {
        bool refused = rota_signal_close(inherited) == -ECHILD;
        free_loop();
        watch_and_raise(&(int){1});
        _exit(!(refused && loops_told == 1 && disposition_of(SIGUSR1) == SIG_DFL));
    }
    ck_ok(status_of(child));
    ck_ok(rota_loop_run(loop));
    ck_assert_str_eq(notes(), "parent closed");
}

START_TEST(a_forked_child_can_be_ended_by_a_signal_that_its_parent_watches)
{
    watch(SIGUSR1, &noting, "parent");
    pid_t child = fork();
    if (child == 0) {
        sleep_ms(10000);
        _exit(0);
    }
    ck_assert_int_gt(child, 0);
    ck_ok(kill(child, SIGUSR1));
    int status = status_of(child);
    ck_assert(WIFSIGNALED(status) && WTERMSIG(status) == SIGUSR1);
    run_for_ms(5);
    ck_assert_str_eq(notes(), "");
}

START_TEST(what_cannot_be_watched_is_refused)
{
    const int numbers[] = {0, -1, 1000, SIGKILL, SIGSTOP, SIGSEGV, SIGBUS, SIGFPE, SIGILL};
    for (size_t i = 0; i < sizeof numbers / sizeof *numbers; i++)
        ck_assert_int_eq(rota_signal_watch(loop, numbers[i], &once, NULL, NULL), -EINVAL);
    ck_assert_int_eq(rota_signal_watch(loop, SIGUSR1, NULL, NULL, NULL), -EINVAL);
    ck_assert_int_eq(rota_signal_watch(NULL, SIGUSR1, &once, NULL, NULL), -EINVAL);
    const rota_signal_options later = {.on_signal = note_signal, .reserved = {1}};
    ck_assert_int_eq(rota_signal_watch(loop, SIGUSR1, &later, NULL, NULL), -ENOTSUP);
    ck_ok(rota_loop_run(loop));
    ck_assert_str_eq(notes(), "");
}

START_TEST(a_failed_allocation_changes_no_disposition)
{
    for (size_t n = 1;; n++) {
        remake_loop((rota_loop_options){0});
        fail_allocation(n);
        int error = rota_signal_watch(loop, SIGUSR1, &noting, NULL, NULL);
        if (!allocation_failed()) {
            ck_assert(!error && n > 1);
            break;
        }
        ck_assert_int_eq(error, -ENOMEM);
        ck_assert(disposition_of(SIGUSR1) == SIG_DFL);
    }
}

void add_tests(void)
{
    add_test(a_signal_reaches_its_watchers_only_and_from_the_loop);
    add_test(repeats_coalesce_but_a_later_signal_is_never_lost);
    add_test(a_watcher_hears_nothing_from_before_it_began);
    add_test(run_returns_when_the_watcher_of_a_raised_signal_is_closed);
    add_test(only_a_referenced_watcher_keeps_the_loop_alive);
    add_loop_test(the_earlier_disposition_comes_back_with_the_last_close, 2);
    add_test(a_loop_that_is_freed_gives_signals_back_before_it_waits_for_a_job);
    add_test(a_handler_installed_while_watching_is_kept);
    add_test(a_signal_caught_by_another_thread_wakes_the_loop);
    add_test(loops_on_several_threads_each_hear_the_signal);
    add_test(a_forked_child_frees_the_loop_and_watches_with_its_own);
    add_test(a_forked_child_can_be_ended_by_a_signal_that_its_parent_watches);
    add_plain_test(what_cannot_be_watched_is_refused);
    add_test(a_failed_allocation_changes_no_disposition);
}
