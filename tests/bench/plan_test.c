/* What rota-bench decides to run and to save, with made-up contenders. */
#include "bench/report/report.h"
#include "tests/support/harness.h"

#include <stdlib.h>
#include <string.h>

enum { OURS, PEER, SMALL_LIMIT, SPINNING_LIMIT, BATCHING_PEER, OUR_CALLBACKS, ENTRANTS };

static struct session session;
static struct options options;
static struct line problem;
static bool unpinned;

#define PARSE(...)                                                                  \
    options_parse(&options, sizeof((const char *[]){__VA_ARGS__}) / sizeof(char *), \
                  (const char *[]){__VA_ARGS__}, &problem)

static void make_plan(void)
{
    const struct line jobs = {"echo udp"};
    const struct line with_work = {"echo pipeline batched udp work"};
    session = (struct session){
        .machine = {.cores = 2,
                    .unpinned = unpinned,
                    .memory_bytes = 1 << 30,
                    .datagram_room = 1 << 20},
        .contender_count = ENTRANTS,
        .contenders = {
            [OURS] = {{"rota/epoll"}, KIND_ROTA, .jobs = with_work},
            [PEER] = {{"a<b>"}, KIND_PEER, .jobs = with_work},
            [SMALL_LIMIT] = {{"raw"}, KIND_LIMIT, .largest_batch = 4096, .jobs = jobs},
            [SPINNING_LIMIT] = {{"raw+spin"}, KIND_LIMIT, .spin_ns = 1, .jobs = jobs},
            [BATCHING_PEER] = {{"a+batching"}, KIND_PEER, .job = "batched", .jobs = with_work},
            [OUR_CALLBACKS] = {{"rota/epoll+callbacks"}, KIND_ROTA, .job = "framed"},
        }};
    ck_assert_msg(plan_make(&session, &options, &problem), "%s", problem.text);
}

static bool enters(size_t entrant, size_t scenario)
{
    return contender_enters(&session.contenders[entrant], &session.scenarios[scenario]);
}

START_TEST(a_limit_enters_only_where_it_is_one)
{
    ck_assert(PARSE("echo,latency", "--size", "4k,64+16k"));
    make_plan();
    ck_assert(enters(SMALL_LIMIT, 0) && !enters(SMALL_LIMIT, 1));
    ck_assert(!enters(SPINNING_LIMIT, 0) && enters(SPINNING_LIMIT, 2));
    plan_free(&session);
}

START_TEST(one_core_is_not_claimed_without_pinning)
{
    unpinned = true;
    ck_assert(PARSE("echo"));
    make_plan();
    ck_assert_uint_eq(scenario_get(session.scenarios, AXIS_CORES, 0), 2);
    plan_free(&session);
    ck_assert(PARSE("echo", "--cores", "1,2"));
    make_plan();
    ck_assert_ptr_nonnull(strstr(session.scenarios[0].skipped.text, "one core"));
    ck_assert_str_eq(session.scenarios[1].skipped.text, "");
    plan_free(&session);
    unpinned = false;
}

START_TEST(a_load_that_cannot_fit_is_skipped)
{
    ck_assert(PARSE("echo", "udp", "--size", "1k,60k,64M"));
    make_plan();
    ck_assert_str_eq(session.scenarios[1].skipped.text, "");
    ck_assert_ptr_nonnull(strstr(session.scenarios[2].skipped.text, "memory"));
    ck_assert_str_eq(session.scenarios[3].skipped.text, "");
    ck_assert_ptr_nonnull(strstr(session.scenarios[4].skipped.text, "--depth"));
    plan_free(&session);
}

START_TEST(bursts_keep_the_server_half_busy_unless_given_a_rate)
{
    ck_assert(PARSE("bursts", "--work", "96us,3x1us+981us"));
    make_plan();
    ck_assert_uint_eq(session.scenarios[0].rate, 5000);
    ck_assert_uint_eq(session.scenarios[1].rate, 2000);
    plan_free(&session);
    ck_assert(PARSE("bursts", "--rate", "300"));
    make_plan();
    ck_assert_uint_eq(session.scenarios[0].rate, 300);
    plan_free(&session);
}

START_TEST(a_burst_is_pipelined_where_connections_are_few)
{
    ck_assert(PARSE("bursts", "--burst", "12", "--connections", "64,5,1"));
    make_plan();
    ck_assert_uint_eq(scenario_depth(&session.scenarios[0]), 1);
    ck_assert_uint_eq(scenario_depth(&session.scenarios[1]), 3);
    ck_assert_uint_eq(scenario_depth(&session.scenarios[2]), 12);
    ck_assert(!enters(BATCHING_PEER, 0) && enters(BATCHING_PEER, 1));
    plan_free(&session);
}

START_TEST(only_programs_that_do_the_work_are_given_any)
{
    ck_assert(PARSE("echo", "--work", "0,5us,100ms"));
    make_plan();
    ck_assert(enters(SMALL_LIMIT, 0) && !enters(SMALL_LIMIT, 1) && enters(PEER, 1));
    ck_assert_str_eq(scenario_job(&session.scenarios[0]), "echo");
    ck_assert_str_eq(scenario_job(&session.scenarios[1]), "pipeline");
    ck_assert_ptr_nonnull(strstr(session.scenarios[2].skipped.text, "--work"));
    plan_free(&session);
}

START_TEST(many_udp_peers_make_one_request_each)
{
    ck_assert(PARSE("udp", "--connections", "100"));
    make_plan();
    ck_assert_str_eq(session.scenarios[0].title.text,
                     "udp: 100 connections, 1200 B, 1 deep, 1 core");
    ck_assert(enters(PEER, 0) && !enters(SMALL_LIMIT, 0));
    plan_free(&session);
}

START_TEST(the_overview_shows_gains_and_losses_and_keeps_names_as_text)
{
    ck_assert(PARSE("echo", "--size", "64,128"));
    make_plan();
    for (size_t i = 0; i < session.scenario_count; i++) {
        struct result *results = session.scenarios[i].results;
        double ours = i ? 8 : 1;
        results[OURS].figures[METRIC_CPU] = (struct figure){ours, ours, ours};
        results[PEER].figures[METRIC_CPU] = (struct figure){4, 4, 4};
    }
    char *svg = NULL;
    size_t size = 0;
    FILE *out = open_memstream(&svg, &size);
    overview_write(out, &session);
    fclose(out);
    ck_assert(strstr(svg, ">4.00x<") && strstr(svg, ">0.50x<"));
    ck_assert(strstr(svg, "vs a&#60;b&#62;") && !strstr(svg, "<b>") && !strstr(svg, "nan"));
    ck_assert(strstr(svg, ">rota/epoll<") && !strstr(svg, "+callbacks"));
    free(svg);
    plan_free(&session);
}

START_TEST(files_are_checked_before_the_run)
{
    ck_assert(PARSE("--json", "-", "--svg", "/dev/null"));
    ck_assert(can_save_all(&options, &problem) && saved_to_stdout(&options));
    ck_assert(PARSE("--json", "-", "--html", "-") && !can_save_all(&options, &problem));
    ck_assert_str_eq(problem.text, "--json and --html name the same file");
    ck_assert(PARSE("--svg", "/") && !can_save_all(&options, &problem));
    ck_assert_ptr_nonnull(strstr(problem.text, "--svg: /: "));
}

START_TEST(an_option_of_the_other_command_is_refused)
{
    ck_assert(!PARSE("--threshold", "5"));
    ck_assert_str_eq(problem.text, "--threshold applies only to compare");
    ck_assert(!PARSE("compare", "a", "b", "--quick"));
    ck_assert_str_eq(problem.text, "--quick does not apply to compare");
}

void add_tests(void)
{
    add_plain_test(a_limit_enters_only_where_it_is_one);
    add_plain_test(one_core_is_not_claimed_without_pinning);
    add_plain_test(a_load_that_cannot_fit_is_skipped);
    add_plain_test(bursts_keep_the_server_half_busy_unless_given_a_rate);
    add_plain_test(a_burst_is_pipelined_where_connections_are_few);
    add_plain_test(only_programs_that_do_the_work_are_given_any);
    add_plain_test(many_udp_peers_make_one_request_each);
    add_plain_test(the_overview_shows_gains_and_losses_and_keeps_names_as_text);
    add_plain_test(files_are_checked_before_the_run);
    add_plain_test(an_option_of_the_other_command_is_refused);
}
