#include "tests/support/core.h"
#include "tests/support/kernel.h"
#include "tests/support/threads.h"

#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

enum { THREADS = 4, POSTS = 50000 };

struct producer {
    pthread_t thread;
    rota_sender *sender;
    uintptr_t number;
    int error;
};

static rota_sender *sender;
static atomic_size_t runs;

static void count(rota_loop *unused, void *arg)
{
    (void)unused;
    (void)arg;
    runs++;
}

static void post_note(const char *word)
{
    ck_ok(rota_post(sender, note_arg, (void *)word));
}

static void start_producer(struct producer *producer, void *(*run)(void *), rota_sender *owned)
{
    producer->sender = owned;
    ck_ok(pthread_create(&producer->thread, NULL, run, producer));
}

static int join_producer(struct producer *producer)
{
    ck_ok(pthread_join(producer->thread, NULL));
    return producer->error;
}

/* Posts `count` until that is refused, never far ahead of the loop. */
static void *flood(void *arg)
{
    struct producer *producer = arg;
    for (size_t sent = 1; !producer->error; sent++) {
        if (sent > runs + 20000)
            sleep_ms(1);
        producer->error = rota_post(producer->sender, count, NULL);
    }
    rota_sender_release(producer->sender);
    return NULL;
}

static void note_and_tick(rota_loop *own, void *word)
{
    note(word);
    ck_ok(rota_microtask(own, note_arg, (void *)"microtask"));
}

START_TEST(posts_run_in_order_with_a_drain_after_each)
{
    ck_ok(rota_sender_new(loop, &sender));
    ck_ok(rota_post(sender, note_and_tick, (void *)"a"));
    post_note("b");
    rota_sender_release(sender);
    ck_assert_str_eq(notes(), "");
    ck_ok(rota_loop_run(loop));
    ck_assert_str_eq(notes(), "a microtask b");
}
END_TEST

START_TEST(bad_arguments_are_refused)
{
    ck_assert_int_eq(rota_sender_new(loop, NULL), -EINVAL);
    ck_assert_int_eq(rota_sender_new(NULL, &sender), -EINVAL);
    ck_assert_int_eq(rota_post(sender, count, NULL), -EINVAL);
    rota_sender_release(rota_sender_retain(sender));
    ck_ok(rota_sender_new(loop, &sender));
    ck_assert_int_eq(rota_post(sender, NULL, NULL), -EINVAL);
    rota_sender_release(sender);
}
END_TEST

START_TEST(a_sender_keeps_the_loop_alive_until_its_last_release)
{
    ck_ok(rota_sender_new(loop, &sender));
    rota_sender_release(rota_sender_retain(sender));
    ck_assert_int_eq(rota_loop_step(loop, rota_ms(1)), 1);
    ck_ok(rota_sender_unref(sender));
    post_note("unreferenced");
    ck_assert_int_eq(rota_loop_step(loop, rota_forever()), 0);
    ck_assert_str_eq(notes(), "unreferenced");
    ck_ok(rota_sender_ref(sender));
    ck_assert_int_eq(rota_loop_step(loop, rota_ms(1)), 1);
    rota_sender_release(sender);
    ck_ok(rota_loop_run(loop));
}
END_TEST

static char tokens[THREADS][POSTS];
static size_t expected[THREADS];

static void check_order(rota_loop *unused, void *token)
{
    (void)unused;
    size_t position = (size_t)((char *)token - (char *)tokens);
    if (position % POSTS != expected[position / POSTS]++)
        ck_abort_msg("post %zu is out of order", position);
}

static void *post_tokens(void *arg)
{
    struct producer *producer = arg;
    for (size_t i = 0; i < POSTS && !producer->error; i++)
        producer->error = rota_post(producer->sender, check_order, &tokens[producer->number][i]);
    rota_sender_release(producer->sender);
    return NULL;
}

START_TEST(each_threads_posts_arrive_in_order)
{
    bool share_sender = _i;
    struct producer producers[THREADS] = {0};
    for (size_t i = 0; i < THREADS; i++) {
        if (i == 0 || !share_sender) {
            rota_sender_release(sender);
            ck_ok(rota_sender_new(loop, &sender));
        }
        producers[i].number = i;
        start_producer(&producers[i], post_tokens, rota_sender_retain(sender));
    }
    rota_sender_release(sender);
    ck_ok(rota_loop_run(loop));
    for (size_t i = 0; i < THREADS; i++) {
        ck_ok(join_producer(&producers[i]));
        ck_assert_uint_eq(expected[i], POSTS);
    }
}
END_TEST

static void *post_one_at_a_time(void *arg)
{
    struct producer *producer = arg;
    for (size_t i = 1; i <= 500 && !producer->error; i++) {
        producer->error = rota_post(producer->sender, count, NULL);
        while (runs < i)
            usleep((unsigned)(i % 3 * 20));
    }
    rota_sender_release(producer->sender);
    return NULL;
}

START_TEST(no_wake_up_is_lost_as_the_loop_falls_asleep)
{
    struct producer producer = {0};
    ck_ok(rota_sender_new(loop, &sender));
    start_producer(&producer, post_one_at_a_time, sender);
    ck_ok(rota_loop_run(loop));
    ck_ok(join_producer(&producer));
    ck_assert_uint_eq(runs, 500);
}
END_TEST

START_TEST(a_turn_runs_a_bounded_number_and_serves_every_sender)
{
    rota_sender *busy;
    ck_ok(rota_sender_new(loop, &busy));
    ck_ok(rota_sender_new(loop, &sender));
    for (int i = 0; i < 10000; i++)
        rota_post(busy, count, NULL);
    post_note("quiet");
    rota_sender_release(busy);
    rota_sender_release(sender);
    for (int i = 0; i < 2; i++)
        ck_assert_int_eq(rota_loop_step(loop, rota_forever()), 1);
    ck_assert_str_eq(notes(), "quiet");
    ck_assert_uint_le(runs, 2048);
    ck_ok(rota_loop_run(loop));
    ck_assert_uint_eq(runs, 10000);
}
END_TEST

static void post_again(rota_loop *own, void *arg)
{
    count(own, arg);
    ck_ok(rota_post(sender, post_again, arg));
}

START_TEST(a_post_from_a_post_waits_for_the_next_turn)
{
    ck_ok(rota_sender_new(loop, &sender));
    ck_ok(rota_post(sender, post_again, NULL));
    for (size_t turn = 1; turn <= 3; turn++) {
        ck_assert_int_eq(rota_loop_step(loop, rota_forever()), 1);
        ck_assert_uint_eq(runs, turn);
    }
    rota_sender_release(sender);
}
END_TEST

START_TEST(a_sender_that_outlives_its_loop_gets_an_error)
{
    ck_ok(rota_sender_new(loop, &sender));
    post_note("dropped");
    free_loop();
    ck_assert_int_eq(rota_post(sender, count, NULL), -ESTALE);
    ck_assert_int_eq(rota_sender_unref(sender), -ESTALE);
    rota_sender_release(sender);
    ck_assert_str_eq(notes(), "");
}
END_TEST

static void free_own_loop(rota_loop *own, void *arg)
{
    (void)arg;
    rota_loop_free(own);
    loop = NULL;
}

START_TEST(a_post_may_free_its_loop_while_others_are_posting)
{
    for (int round = 0; round < 50; round++) {
        struct producer producers[2] = {0};
        remake_loop((rota_loop_options){0});
        ck_ok(rota_sender_new(loop, &sender));
        for (int i = 0; i < 2; i++)
            start_producer(&producers[i], flood, rota_sender_retain(sender));
        runs = 0;
        RUN_UNTIL(runs >= (size_t)round);
        ck_ok(rota_post(sender, free_own_loop, NULL));
        post_note("too late");
        rota_sender_release(sender);
        ck_ok(rota_loop_run(loop));
        for (int i = 0; i < 2; i++)
            ck_assert_int_eq(join_producer(&producers[i]), -ESTALE);
    }
    ck_assert_str_eq(notes(), "");
}
END_TEST

static rota_watcher busy_watcher;
static atomic_int readiness_calls;
static atomic_int calls_at_acknowledgement;

static void count_readiness(rota_watcher watcher, int events, void *arg)
{
    (void)watcher;
    (void)events;
    (void)arg;
    readiness_calls++;
}

static void close_watcher(rota_loop *unused, void *arg)
{
    (void)unused;
    (void)arg;
    ck_ok(rota_watcher_close(busy_watcher));
    calls_at_acknowledgement = readiness_calls;
}

static void *post_close(void *arg)
{
    struct producer *producer = arg;
    WAIT_UNTIL(readiness_calls > 100);
    producer->error = rota_post(producer->sender, close_watcher, NULL);
    WAIT_UNTIL(calls_at_acknowledgement);
    sleep_ms(5);
    rota_sender_release(producer->sender);
    return NULL;
}

static void watch(int fd, int events, rota_watcher *watcher)
{
    const rota_watcher_options options = {.on_ready = count_readiness};
    ck_ok(rota_watch(loop, fd, events, &options, NULL, watcher));
}

START_TEST(no_callback_follows_a_posted_close)
{
    int pair[2];
    struct producer producer = {0};
    ck_ok(socketpair(AF_UNIX, SOCK_STREAM, 0, pair));
    watch(pair[0], ROTA_WRITABLE, &busy_watcher);
    ck_ok(rota_sender_new(loop, &sender));
    start_producer(&producer, post_close, sender);
    ck_ok(rota_loop_run(loop));
    ck_ok(join_producer(&producer));
    ck_assert_int_eq(readiness_calls, calls_at_acknowledgement);
    close(pair[0]);
    close(pair[1]);
}
END_TEST

static void *post_once(void *arg)
{
    struct producer *producer = arg;
    producer->error = rota_post(producer->sender, count, NULL);
    rota_sender_release(producer->sender);
    return NULL;
}

/* More descriptors are ready at once than any backend's queue of completions holds. They are ready
 * before they are watched, since newer kernels complete only a few waiting polls in each call. */
START_TEST(a_post_gets_through_an_overflow_of_completions)
{
    enum { WATCHERS = 3000 };
    static rota_watcher watchers[WATCHERS];
    static int fds[WATCHERS];
    skip_on_libkqueue("libkqueue's descriptor never polls readable");
    need_descriptors(WATCHERS + 100);
    listen_idly();
    ck_ok(rota_sender_new(loop, &sender));
    step_now();
    int pair[2];
    ck_ok(socketpair(AF_UNIX, SOCK_STREAM, 0, pair));
    ck_assert_int_eq(write(pair[1], "x", 1), 1);
    for (int i = 0; i < WATCHERS; i++) {
        fds[i] = dup(pair[0]);
        watch(fds[i], ROTA_READABLE, &watchers[i]);
    }

    /* This collects the events and leaves the loop marked as asleep, so the post has to wake it. */
    ck_assert_int_eq(rota_loop_timeout(loop), 0);
    struct ring_state ring;
    ck_assert(!read_ring_state(&ring) || ring.overflowed);
    struct producer producer = {0};
    start_producer(&producer, post_once, rota_sender_retain(sender));
    ck_ok(join_producer(&producer));
    RUN_UNTIL(runs == 1 && readiness_calls >= WATCHERS);

    for (int i = 0; i < WATCHERS; i++) {
        rota_watcher_close(watchers[i]);
        close(fds[i]);
    }
    struct pollfd host = {.fd = rota_loop_fd(loop), .events = POLLIN};
    RUN_UNTIL(rota_loop_timeout(loop) != 0);

    /* A later post still wakes it. The host does the waiting, since the loop would soon wake by
     * itself to give memory back. */
    ck_assert_int_eq(poll(&host, 1, 0), 0);
    start_producer(&producer, post_once, sender);
    ck_ok(join_producer(&producer));
    ck_assert_int_eq(poll(&host, 1, -1), 1);
    ck_ok(rota_loop_run(loop));
    ck_assert_uint_eq(runs, 2);
    close(pair[0]);
    close(pair[1]);
}
END_TEST

static void posting_fails(void)
{
    REQUIRE(rota_post(sender, count, NULL) == -ECHILD);
    free_loop();
    REQUIRE(rota_post(sender, count, NULL) == -ECHILD);
    rota_sender_release(sender);
    REQUIRE(bytes_allocated() == 0);
}

START_TEST(a_forked_child_gets_an_error_even_while_a_thread_was_posting)
{
    struct producer producer = {0};
    ck_ok(rota_sender_new(loop, &sender));
    post_note("parent");
    start_producer(&producer, flood, rota_sender_retain(sender));
    for (int i = 0; i < 10; i++) {
        run_in_child(posting_fails);
        ck_assert_int_eq(rota_loop_step(loop, rota_ms(0)), 1);
    }
    ck_assert_str_eq(notes(), "parent");
    free_loop();
    ck_assert_int_eq(join_producer(&producer), -ESTALE);
    rota_sender_release(sender);
}
END_TEST

START_TEST(posts_go_on_after_the_memory_of_a_burst_is_given_back)
{
    ck_ok(rota_sender_new(loop, &sender));
    for (size_t burst = 1; burst <= 2; burst++) {
        for (int i = 0; i < 10000; i++)
            rota_post(sender, count, NULL);
        RUN_UNTIL(runs == burst * 10000);
    }
    run_for_ms(1100);
    struct producer producer = {0};
    start_producer(&producer, post_once, sender);
    ck_ok(rota_loop_run(loop));
    ck_ok(join_producer(&producer));
    ck_assert_uint_eq(runs, 20001);
}
END_TEST

enum { QUIET_POSTS = 1000 };
static atomic_int caught_while_awake = -1;

/* Its later posts find the loop asleep, which shows that a wake-up would have been caught. */
static void *post_with_wake_ups_caught(void *arg)
{
    struct producer *producer = arg;
    catch_system_call("write");
    for (int i = 0; i < QUIET_POSTS; i++)
        producer->error |= rota_post(producer->sender, count, NULL);
    caught_while_awake = system_calls_caught;
    while (!system_calls_caught) {
        sleep_ms(2);
        producer->error |= rota_post(producer->sender, count, NULL);
    }
    return NULL;
}

static void stay_awake_for_posts(rota_loop *unused, void *producer)
{
    (void)unused;
    start_producer(producer, post_with_wake_ups_caught, sender);
    WAIT_UNTIL(caught_while_awake >= 0);
}

START_TEST(a_post_makes_no_system_call_while_the_loop_is_awake)
{
    struct producer producer = {0};
    skip_on_libkqueue("the emulation's system calls are its own");
    ck_ok(rota_sender_new(loop, &sender));
    ck_ok(rota_timer_start(loop, rota_ms(1), stay_awake_for_posts, &producer, NULL));
    RUN_UNTIL(system_calls_caught && runs >= QUIET_POSTS);
    ck_ok(join_producer(&producer));
    ck_assert_int_eq(caught_while_awake, 0);
    rota_sender_release(sender);
}
END_TEST

void add_tests(void)
{
    add_test(posts_run_in_order_with_a_drain_after_each);
    add_plain_test(bad_arguments_are_refused);
    add_test(a_sender_keeps_the_loop_alive_until_its_last_release);
    add_loop_test(each_threads_posts_arrive_in_order, 2);
    add_test(no_wake_up_is_lost_as_the_loop_falls_asleep);
    add_test(a_turn_runs_a_bounded_number_and_serves_every_sender);
    add_test(a_post_from_a_post_waits_for_the_next_turn);
    add_test(a_sender_that_outlives_its_loop_gets_an_error);
    add_test(a_post_may_free_its_loop_while_others_are_posting);
    add_test(no_callback_follows_a_posted_close);
    add_test(a_post_gets_through_an_overflow_of_completions);
    add_test(a_forked_child_gets_an_error_even_while_a_thread_was_posting);
    add_plain_test(posts_go_on_after_the_memory_of_a_burst_is_given_back);
    add_test(a_post_makes_no_system_call_while_the_loop_is_awake);
}
