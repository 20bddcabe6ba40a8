/* Look-ups, against a mock name server. */
#include "tests/support/names.h"

#include <stdio.h>
#include <sys/resource.h>
#include <sys/wait.h>

struct outcome {
    int calls;
    int status;
    size_t count;
    char text[256]; /* the first few addresses */
};

static const struct host zone[] = {
    {"both.test", {"127.0.0.2"}, {"::1"}},
    {"four.test", {"127.0.0.4 127.0.0.5"}},
    {"broken.test", {.code = SERVER_FAILURE}, {.code = SERVER_FAILURE}},
    {"silent.test", SILENT, SILENT},
    {"slow.test", {"127.0.0.6", 30}, {NULL, 30}},
    {"empty.test"},
    {0},
};

static void record(rota_loop *unused, int status, const rota_address *addresses, size_t count,
                   void *arg)
{
    (void)unused;
    struct outcome *outcome = arg;
    ck_assert_int_eq(outcome->calls++, 0);
    ck_assert((status == 0) == (count > 0));
    outcome->status = status;
    outcome->count = count;
    for (size_t i = 0; i < count && i < 4; i++) {
        size_t used = strlen(outcome->text);
        snprintf(outcome->text + used, sizeof outcome->text - used, "%s%.50s", used ? " " : "",
                 rota_address_format(&addresses[i]).text);
    }
}

static rota_lookup begin(const char *name, int family, struct outcome *outcome)
{
    rota_lookup lookup;
    *outcome = (struct outcome){0};
    ck_ok(rota_lookup_start(loop, name, family, record, outcome, &lookup));
    ck_assert_int_eq(outcome->calls, 0);
    return lookup;
}

static struct outcome look_up(const char *name, int family)
{
    struct outcome outcome;
    rota_lookup lookup = begin(name, family, &outcome);
    ck_ok(rota_loop_run(loop));
    ck_assert_int_eq(outcome.calls, 1);
    ck_assert_int_eq(rota_lookup_cancel(lookup), -ESTALE);
    return outcome;
}

static void expect(const char *name, int family, const char *addresses)
{
    struct outcome outcome = look_up(name, family);
    ck_assert_str_eq(outcome.text, addresses);
}

START_TEST(a_name_gives_its_addresses_with_the_port)
{
    serve(zone);
    expect("four.test:80", AF_UNSPEC, "127.0.0.4:80 127.0.0.5:80");
    expect("BOTH.test.", AF_INET, "127.0.0.2:0");
    expect("both.test:443", AF_INET6, "[::1]:443");
    ck_assert_uint_eq(look_up("both.test", AF_UNSPEC).count, 2);
}
END_TEST

START_TEST(a_missing_host_is_told_apart_from_a_failing_server)
{
    serve(zone);
    ck_assert_int_eq(look_up("missing.test", AF_UNSPEC).status, -ROTA_ENOHOST);
    ck_assert_int_eq(look_up("empty.test", AF_UNSPEC).status, -ROTA_ENOHOST);
    ck_assert_int_eq(look_up("four.test", AF_INET6).status, -ROTA_ENOHOST);
    ck_assert_int_eq(look_up("broken.test", AF_UNSPEC).status, -ROTA_EDNS);
}
END_TEST

START_TEST(addresses_and_localhost_ask_no_server)
{
    ck_ok(name_server_start(loop, zone));
    int error = rota_lookup_configure(
        loop, &(rota_lookup_options){name_server.address.text, .no_hosts_file = true});
    ck_assert(error == 0 || error == -ENOTSUP);
    expect("127.0.0.7", AF_UNSPEC, "127.0.0.7:0");
    expect("127.0.0.7:8", AF_INET, "127.0.0.7:8");
    expect("::1", AF_UNSPEC, "[::1]:0");
    expect("[::1]", AF_UNSPEC, "[::1]:0");
    expect("[::1]:8", AF_INET6, "[::1]:8");
    expect("LocalHost:8", AF_UNSPEC, "127.0.0.1:8 [::1]:8");
    expect("app.localhost.", AF_INET6, "[::1]:0");
    ck_assert_int_eq(look_up("127.0.0.7", AF_INET6).status, -ROTA_ENOHOST);
    ck_assert_int_eq(name_server.questions, 0);
    if (error)
        ck_assert_int_eq(rota_lookup_start(loop, "four.test", 0, record, NULL, NULL), -ENOTSUP);
    else
        ck_assert_int_eq(look_up("notlocalhost", AF_INET).status, -ROTA_ENOHOST);
}
END_TEST

START_TEST(the_hosts_file_comes_before_the_servers)
{
    const char *path = use_hosts_file("127.0.0.8 both.test\n127.0.0.9 other.test both.test\n");
    serve(zone);
    expect("both.test:1", AF_UNSPEC, "127.0.0.8:1 127.0.0.9:1");
    ck_assert_int_eq(name_server.questions, 0);
    expect("slow.test", AF_INET, "127.0.0.6:0");
    unlink(path);
}
END_TEST

START_TEST(search_domains_are_tried_in_turn)
{
    serve_with(zone, (rota_lookup_options){.search = "invalid, test"});
    expect("both", AF_INET, "127.0.0.2:0");
    ck_assert_int_eq(name_server.questions, 2);
}
END_TEST

START_TEST(a_long_answer_is_fetched_over_tcp)
{
    char list[1024] = "";
    for (int i = 1; i <= 60; i++)
        snprintf(list + strlen(list), 24, "127.0.1.%d ", i);
    serve(HOSTS({"many.test", {list}}));
    ck_assert_uint_eq(look_up("many.test", AF_INET).count, 60);
    ck_assert_int_eq(name_server.questions_over_tcp, 1);
}
END_TEST

START_TEST(a_silent_server_is_passed_over)
{
    rota_udp deaf;
    rota_address address;
    ck_ok(rota_udp_bind(loop, "127.0.0.1:0", NULL, NULL, &deaf));
    ck_ok(rota_udp_address(deaf, &address));
    ck_ok(rota_udp_unref(deaf));
    serve(zone);
    char servers[300];
    snprintf(servers, sizeof servers, "%s, %s", rota_address_format(&address).text,
             name_server.address.text);
    rota_lookup_options options = {servers, .timeout = rota_ms(30), .no_hosts_file = true};
    ck_ok(rota_lookup_configure(loop, &options));
    expect("both.test", AF_INET, "127.0.0.2:0");
}
END_TEST

/* On the real clock, and on the two that stand still meanwhile. */
START_TEST(silence_ends_in_an_error_after_every_attempt)
{
    remake_loop((rota_loop_options){.clock = (rota_clock)_i});
    serve_with(zone, (rota_lookup_options){.timeout = rota_ms(20), .attempts = _i ? 1 : 2});
    int64_t before = monotonic_ns();
    ck_assert_int_eq(look_up("silent.test", AF_INET).status, -ROTA_EDNS);
    ck_assert_int_ge(monotonic_ns() - before, rota_ms(20).ns);
    RUN_UNTIL(name_server.questions >= (_i ? 1 : 2));
    /* On a busy machine the loop may have been stalled, and then it asks again. */
    ck_assert_int_le(name_server.questions, _i ? 2 : 4);
}
END_TEST

static const rota_lookup_options one_short_try = {.timeout = {300 * 1000 * 1000}, .attempts = 1};

START_TEST(an_answer_that_came_during_a_stall_is_used)
{
    serve_with(zone, one_short_try);
    struct outcome outcome;
    begin("both.test", AF_INET, &outcome);
    RUN_UNTIL(name_server.questions);
    ck_assert_int_eq(outcome.calls, 0);
    sleep_ms(600);
    RUN_UNTIL(outcome.calls);
    ck_assert_str_eq(outcome.text, "127.0.0.2:0");
    ck_assert_int_eq(name_server.questions, 1);
}
END_TEST

/* The server shares the loop, so it is stalled too, as an exchange of several steps would be. */
START_TEST(a_lookup_that_a_stall_timed_out_is_asked_again)
{
    serve_with(zone, one_short_try);
    struct outcome outcome;
    begin("slow.test", AF_INET, &outcome);
    RUN_UNTIL(name_server.questions);
    sleep_ms(600);
    RUN_UNTIL(outcome.calls);
    ck_assert_str_eq(outcome.text, "127.0.0.6:0");
}
END_TEST

START_TEST(silence_still_ends_on_a_loop_that_always_stalls)
{
    serve_with(zone, (rota_lookup_options){.timeout = rota_ms(20), .attempts = 1});
    struct outcome outcome;
    begin("silent.test", AF_INET, &outcome);
    while (!outcome.calls) {
        sleep_ms(10);
        ck_assert_int_ge(rota_loop_step(loop, rota_ms(0)), 0);
    }
    ck_assert_int_eq(outcome.status, -ROTA_EDNS);
    RUN_UNTIL(name_server.questions == 2);
}
END_TEST

START_TEST(lookups_cancelled_behind_a_silent_server_hold_no_memory)
{
    static struct outcome held[512];
    serve_with(zone, (rota_lookup_options){.timeout = rota_seconds(100)});
    for (int i = 0; i < 512; i++)
        begin("silent.test", AF_INET, &held[i]);
    size_t before = 0;
    for (int round = 0; round <= 50; round++) {
        struct outcome outcomes[200];
        for (int i = 0; i < 200; i++)
            ck_ok(rota_lookup_cancel(begin("silent.test", AF_INET, &outcomes[i])));
        RUN_UNTIL(outcomes[199].calls);
        before = round == 5 ? bytes_allocated() : before;
    }
    ck_assert_uint_le(bytes_allocated(), before + 65536);
    free_loop();
}
END_TEST

START_TEST(a_lookup_holds_a_virtual_clock_still)
{
    remake_loop((rota_loop_options){.clock = ROTA_CLOCK_VIRTUAL});
    serve(zone);
    struct outcome outcome;
    ck_ok(rota_timer_start(loop, rota_seconds(100), note_arg, (void *)"timer", NULL));
    rota_lookup lookup = begin("silent.test", AF_UNSPEC, &outcome);
    for (int i = 0; i < 4; i++)
        ck_assert_int_eq(rota_loop_step(loop, rota_ms(2)), 1);
    ck_assert_int_eq(rota_now(loop).ns, 0);
    ck_ok(rota_lookup_cancel(lookup));
    ck_ok(rota_loop_run(loop));
    ck_assert_str_eq(notes(), "timer");
}
END_TEST

/* With these clocks, one real-time wake-up serves both timeouts and the giving back of memory. */
START_TEST(a_long_timeout_does_not_put_off_giving_memory_back)
{
    remake_loop((rota_loop_options){.clock = _i ? ROTA_CLOCK_VIRTUAL : ROTA_CLOCK_MANUAL});
    serve_with(zone, (rota_lookup_options){.timeout = rota_seconds(30)});
    struct outcome outcome;
    rota_lookup lookup = begin("silent.test", AF_INET, &outcome);
    RUN_UNTIL(name_server.questions && rota_loop_timeout(loop) != 0);
    int timeout = rota_loop_timeout(loop);
    ck_assert_msg(timeout >= 0 && timeout <= 1000, "the loop would sleep for %d ms", timeout);
    ck_ok(rota_lookup_cancel(lookup));
    RUN_UNTIL(outcome.calls);
}
END_TEST

/* Before it is sent, while it is awaited, and when its answer is known but not yet told. */
START_TEST(a_cancelled_lookup_says_so_once_and_leaves_nothing)
{
    serve(zone);
    int descriptors = descriptors_between_lookups();
    struct outcome outcome;
    rota_lookup lookup = begin(_i == 2 ? "localhost" : "silent.test", AF_UNSPEC, &outcome);
    if (_i == 1)
        RUN_UNTIL(name_server.questions == 2);
    ck_ok(rota_lookup_cancel(lookup));
    ck_assert_int_eq(outcome.calls, 0);
    ck_assert_int_eq(rota_lookup_cancel(lookup), -ESTALE);
    ck_ok(rota_loop_run(loop));
    ck_assert_int_eq(outcome.status, -ECANCELED);
    ck_assert_int_eq(open_descriptors(), descriptors);
}
END_TEST

START_TEST(cancelling_one_lookup_leaves_its_neighbour)
{
    serve(zone);
    struct outcome first;
    struct outcome second;
    rota_lookup lookup = begin("slow.test", AF_INET, &first);
    begin("slow.test:2", AF_INET, &second);
    ck_assert_int_eq(rota_loop_step(loop, rota_ms(0)), 1);
    ck_assert_int_eq(rota_lookup_configure(loop, &(rota_lookup_options){name_server.address.text,
                                                                        .no_hosts_file = true}),
                     -EBUSY);
    ck_ok(rota_lookup_cancel(lookup));
    ck_ok(rota_loop_run(loop));
    ck_assert_int_eq(first.status, -ECANCELED);
    ck_assert_str_eq(second.text, "127.0.0.6:2");
}
END_TEST

static int do_nothing(void *arg)
{
    (void)arg;
    return 0;
}

static void note_job(rota_loop *unused, int status, void *arg)
{
    ck_ok(status);
    note_arg(unused, arg);
}

static void note_read(rota_loop *unused, int status, const char *data, size_t size, void *arg)
{
    (void)unused, (void)data, (void)size, (void)arg;
    ck_ok(status);
    note("read");
}

START_TEST(held_lookups_delay_no_job_file_or_other_name)
{
    static struct outcome held[100];
    serve_with(zone, (rota_lookup_options){.timeout = rota_seconds(100)});
    for (int i = 0; i < 100; i++)
        begin("silent.test", AF_INET, &held[i]);
    struct outcome prompt;
    begin("both.test", AF_INET, &prompt);
    ck_ok(rota_job_start(loop, do_nothing, note_job, (void *)"job", NULL));
    ck_ok(rota_file_read_all(loop, "/dev/null", 1, note_read, NULL, NULL));
    RUN_UNTIL(strstr(notes(), "job") && strstr(notes(), "read") && prompt.calls);
    ck_ok(prompt.status);
    free_loop();
    for (int i = 0; i < 100; i++)
        ck_assert_int_eq(held[i].status, -ECANCELED);
}
END_TEST

START_TEST(more_lookups_than_are_sent_at_once_all_finish)
{
    enum { COUNT = 1500 };
    static struct outcome outcomes[COUNT];
    serve_with(zone, (rota_lookup_options){.timeout = rota_ms(500), .attempts = 6});
    for (int i = 0; i < COUNT; i++) {
        rota_lookup lookup = begin("both.test", AF_INET, &outcomes[i]);
        if (i % 3 == 0)
            ck_ok(rota_lookup_cancel(lookup));
    }
    ck_ok(rota_loop_run(loop));
    for (int i = 0; i < COUNT; i++)
        ck_assert_str_eq(outcomes[i].text, i % 3 ? "127.0.0.2:0" : "");
}
END_TEST

START_TEST(a_forked_child_cancels_and_the_parent_is_answered)
{
    serve(zone);
    struct outcome outcome;
    begin("slow.test", AF_INET, &outcome);
    ck_assert_int_eq(rota_loop_step(loop, rota_ms(0)), 1);
    pid_t child = fork();
    if (child == 0) {
        free_loop();
        _exit(outcome.status != -ECANCELED || bytes_allocated());
    }
    int status;
    ck_assert_int_eq(waitpid(child, &status, 0), child);
    ck_ok(status);
    ck_ok(rota_loop_run(loop));
    ck_assert_str_eq(outcome.text, "127.0.0.6:0");
}
END_TEST

START_TEST(running_out_of_descriptors_is_an_error_that_passes)
{
    serve(zone);
    expect("both.test", AF_INET, "127.0.0.2:0");
    struct rlimit limit;
    ck_ok(getrlimit(RLIMIT_NOFILE, &limit));
    ck_ok(setrlimit(RLIMIT_NOFILE, &(struct rlimit){0, limit.rlim_max}));
    struct outcome outcome = {0};
    int error = rota_lookup_start(loop, "both.test", AF_INET, record, &outcome, NULL);
    error = error ? error : rota_loop_run(loop);
    ck_ok(setrlimit(RLIMIT_NOFILE, &limit));
    ck_ok(error);
    ck_assert(outcome.status == -EMFILE || outcome.status == -ROTA_EDNS);
    expect("both.test", AF_INET, "127.0.0.2:0");
}
END_TEST

static rota_value await_lookups(rota_loop *unused, void *arg)
{
    (void)unused;
    rota_value value;
    ck_assert_int_eq(rota_await(rota_lookup_start_async(loop, "four.test:9", AF_UNSPEC), &value),
                     2);
    ck_assert_uint_eq(value.count, 2);
    /* The copy that a shared channel makes has to be of whole addresses. */
    rota_shared_channel *shared;
    rota_channel channel;
    ck_ok(rota_shared_channel_new(1, &shared));
    ck_ok(rota_channel_attach(loop, shared, &channel));
    ck_ok(rota_await(rota_channel_send(channel, value), NULL));
    ck_assert_int_eq(rota_await(rota_channel_receive(channel), &value), 2);
    ck_assert_uint_eq(value.count, 2);
    ck_ok(rota_channel_free(channel));
    rota_shared_channel_release(shared);
    rota_address_text second = rota_address_format((rota_address *)value.data + 1);
    ck_assert_str_eq(second.text, "127.0.0.5:9");
    rota_value_free(&value);
    ck_assert_int_eq(rota_await(rota_lookup_start_async(loop, "missing.test", 0), NULL),
                     -ROTA_ENOHOST);
    ck_assert_int_eq(rota_await(rota_lookup_start_async(loop, "a b", 0), NULL), -ROTA_EADDRESS);
    rota_promise silent = rota_lookup_start_async(loop, "silent.test", AF_UNSPEC);
    ck_assert_int_eq(rota_await(rota_timeout(silent, rota_ms(5)), NULL), -ETIMEDOUT);
    note(arg);
    return rota_result(0);
}

START_TEST(a_lookup_can_be_awaited_and_timed_out)
{
    serve_with(zone, (rota_lookup_options){.timeout = rota_seconds(100)});
    rota_promise_drop(rota_async(loop, await_lookups, (void *)"done"));
    ck_ok(rota_loop_run(loop));
    ck_assert_str_eq(notes(), "done");
}
END_TEST

START_TEST(mistakes_get_errors)
{
    serve(zone);
    const char *const names[] = {"", "a..b", "a b", "1.2.3", "host:http", "host:65536", "[a]"};
    for (size_t i = 0; i < sizeof names / sizeof *names; i++)
        ck_assert_int_eq(rota_lookup_start(loop, names[i], 0, record, NULL, NULL), -ROTA_EADDRESS);
    char name[400] = "";
    memset(name, 'a', 64);
    ck_assert_int_eq(look_up(name, AF_UNSPEC).status, -ROTA_EADDRESS);
    memset(name, 'a', sizeof name - 1);
    ck_assert_int_eq(rota_lookup_start(loop, name, 0, record, NULL, NULL), -ROTA_EADDRESS);
    ck_assert_int_eq(rota_lookup_start(loop, NULL, 0, record, NULL, NULL), -EINVAL);
    ck_assert_int_eq(rota_lookup_start(loop, "localhost", 0, NULL, NULL, NULL), -EINVAL);
    ck_assert_int_eq(rota_lookup_start(NULL, "localhost", 0, record, NULL, NULL), -EINVAL);
    ck_assert_int_eq(rota_lookup_start(loop, "localhost", AF_UNIX, record, NULL, NULL),
                     -EAFNOSUPPORT);

    const char *mock = name_server.address.text;
    const struct {
        rota_lookup_options options;
        int error;
    } cases[] = {
        {{" , "}, -ROTA_EADDRESS},          {{"dns.test"}, -ROTA_EADDRESS},
        {{"127.0.0.1:0"}, -ROTA_EADDRESS},  {{"::1 ::1 ::1 ::1 ::1 ::1 ::1 ::1 ::1"}, -E2BIG},
        {{"[::1%]:53"}, -ROTA_EADDRESS},    {{mock, .attempts = -1}, -EINVAL},
        {{mock, .timeout = {-1}}, -EINVAL}, {{mock, .reserved = {1}}, -ENOTSUP},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++)
        ck_assert_int_eq(rota_lookup_configure(loop, &cases[i].options), cases[i].error);
    expect("both.test", AF_INET, "127.0.0.2:0");
}
END_TEST

START_TEST(every_allocation_may_fail)
{
    size_t n = 0;
    for (bool failed = true; failed;) {
        remake_loop((rota_loop_options){0});
        serve_with(zone, (rota_lookup_options){.timeout = rota_ms(30), .attempts = 8});
        fail_allocation(++n);
        struct outcome outcome = {0};
        int error = rota_lookup_start(loop, "four.test", AF_INET, record, &outcome, NULL);
        ck_ok(rota_loop_run(loop));
        failed = allocation_failed();
        fail_allocation(0);
        ck_assert_int_eq(outcome.calls, !error);
        if (outcome.count != 2)
            ck_assert(failed && (error ? error : outcome.status) == -ENOMEM);
        expect("both.test", AF_INET, "127.0.0.2:0");
    }
    ck_assert_uint_gt(n, 5);
}
END_TEST

void add_tests(void)
{
    add_test(a_name_gives_its_addresses_with_the_port);
    add_test(a_missing_host_is_told_apart_from_a_failing_server);
    add_test(addresses_and_localhost_ask_no_server);
    add_test(the_hosts_file_comes_before_the_servers);
    add_test(search_domains_are_tried_in_turn);
    add_test(a_long_answer_is_fetched_over_tcp);
    add_test(a_silent_server_is_passed_over);
    add_loop_test(silence_ends_in_an_error_after_every_attempt, ROTA_CLOCK_MANUAL + 1);
    add_test(an_answer_that_came_during_a_stall_is_used);
    add_test(a_lookup_that_a_stall_timed_out_is_asked_again);
    add_test(silence_still_ends_on_a_loop_that_always_stalls);
    add_test(lookups_cancelled_behind_a_silent_server_hold_no_memory);
    add_test(a_lookup_holds_a_virtual_clock_still);
    add_loop_test(a_long_timeout_does_not_put_off_giving_memory_back, 2);
    add_loop_test(a_cancelled_lookup_says_so_once_and_leaves_nothing, 3);
    add_test(cancelling_one_lookup_leaves_its_neighbour);
    add_test(held_lookups_delay_no_job_file_or_other_name);
    add_test(more_lookups_than_are_sent_at_once_all_finish);
    add_test(a_forked_child_cancels_and_the_parent_is_answered);
    add_test(running_out_of_descriptors_is_an_error_that_passes);
    add_test(a_lookup_can_be_awaited_and_timed_out);
    add_test(mistakes_get_errors);
    add_test(every_allocation_may_fail);
}
