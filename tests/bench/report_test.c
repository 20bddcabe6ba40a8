/* rota-bench's statistics and reports, on made-up measurements. */
#include "config.h"

#include "bench/report/report.h"
#include "tests/support/harness.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { URING, EPOLL, SLOW_PEER, FAST_PEER, SERVER, ENTRANTS };

static struct session session;
static struct scenario scenario;
static struct result results[ENTRANTS];

static void set_cpu(size_t entrant, double median)
{
    results[entrant].figures[METRIC_CPU] = (struct figure){median, median - 50, median + 50};
}

static void make_session(void)
{
    session = (struct session){.rounds = 5, .contender_count = ENTRANTS, .scenario_count = 1};
    session.scenarios = &scenario;
    session.contenders[URING] = (struct contender){{"rota/io_uring"}, .backend = "io_uring"};
    session.contenders[EPOLL] = (struct contender){{"rota/epoll"}, .backend = "epoll"};
    session.contenders[SLOW_PEER] = (struct contender){{"libuv"}, KIND_PEER};
    session.contenders[FAST_PEER] = (struct contender){{"libev"}, KIND_PEER};
    session.contenders[SERVER] =
        (struct contender){line_of("%s", "<script>\"a\\b\"&\n\xff é"), KIND_SERVER};
    scenario = (struct scenario){workload_find("echo"), .title = {"echo"}, .results = results,
                                 .result_count = ENTRANTS};
    static const double costs[ENTRANTS] = {4000, 6050, 7000, 6000, 5000};
    for (size_t i = 0; i < ENTRANTS; i++) {
        results[i] = (struct result){&session.contenders[i]};
        for (enum metric metric = 0; metric < METRICS; metric++)
            results[i].figures[metric] = (struct figure){NAN, NAN, NAN};
        set_cpu(i, costs[i]);
    }
}

START_TEST(a_figure_is_the_median_with_outliers_trimmed)
{
    double rounds[] = {90, 3, NAN, 1, 4, 2};
    struct figure figure = figure_of(rounds, 6);
    ck_assert_double_eq(figure.median, 3);
    ck_assert_double_eq(figure.low, 2);
    ck_assert_double_eq(figure.high, 4);
    ck_assert(!figure_known(figure_of(rounds, 0)));
}

START_TEST(percentiles_cover_more_samples_than_are_kept)
{
    static struct samples samples;
    double values[METRICS];
    for (int64_t ns = -100000; ns < 900000; ns++)
        samples_add(&samples, ns);
    samples_summarise(&samples, values);
    ck_assert_double_eq_tol(values[METRIC_P50], 400000, 10000);
    ck_assert_double_eq_tol(values[METRIC_P99], 890000, 2000);
    ck_assert_double_eq(values[METRIC_LONGEST], 899999);
    ck_assert_double_eq(values[METRIC_EARLY], 10);
}

START_TEST(results_are_judged_against_the_best_peer)
{
    make_session();
    struct standing ahead = standing_of(&session, &scenario, &results[URING]);
    ck_assert_ptr_eq(ahead.reference, &results[FAST_PEER]);
    ck_assert_double_eq(ahead.ratio, 1.5);
    ck_assert(!ahead.within_noise);
    ck_assert(standing_of(&session, &scenario, &results[EPOLL]).within_noise);
}

START_TEST(a_busy_client_with_an_idle_server_is_called_the_limit)
{
    make_session();
    scenario.settings[AXIS_CORES] = (struct setting){1, {2}};
    results[URING].figures[METRIC_CLIENT_BUSY].median = 99;
    results[URING].figures[METRIC_SERVER_BUSY].median = 70;
    ck_assert_str_eq(scenario_row(&session, &scenario, 1).remarks.text, "client was the limit");
    results[URING].figures[METRIC_SERVER_BUSY].median = 98;
    ck_assert_str_eq(scenario_row(&session, &scenario, 1).remarks.text, "");
}

START_TEST(the_verdict_names_the_better_backend)
{
    make_session();
    ck_assert_ptr_nonnull(strstr(session_verdict(&session).text, "default, io_uring: 1.51x epoll"));
    set_cpu(EPOLL, 2000);
    ck_assert_ptr_nonnull(strstr(session_verdict(&session).text, "Use epoll: 2.00x io_uring"));
    set_cpu(EPOLL, 3880);
    ck_assert_ptr_nonnull(strstr(session_verdict(&session).text, "default, io_uring: 0.97x"));
    set_cpu(EPOLL, 3950);
    ck_assert_ptr_nonnull(strstr(session_verdict(&session).text, "within the noise."));
}

START_TEST(a_backends_variant_is_not_taken_for_another_backend)
{
    make_session();
    session.contenders[EPOLL].job = "framed";
    ck_assert_str_eq(session_verdict(&session).text, "Only io_uring was measured.");
    scenario.result_count = EPOLL + 1;
    ck_assert_ptr_eq(reference_of(&scenario), &results[URING]);
}

START_TEST(latency_on_a_busy_machine_decides_nothing)
{
    make_session();
    scenario.rate = 1000;
    results[URING].figures[METRIC_P50] = (struct figure){90, 89, 91};
    results[EPOLL].figures[METRIC_P50] = (struct figure){30, 29, 31};
    ck_assert_ptr_nonnull(strstr(session_verdict(&session).text, "Use epoll"));
    results[URING].figures[METRIC_DISTURBED].median = 40;
    ck_assert_ptr_nonnull(strstr(session_verdict(&session).text, "Use the default"));
}

static void set_exactly(size_t entrant, enum metric metric, double value)
{
    results[entrant].figures[metric] = (struct figure){value, value, value};
}

START_TEST(latency_weighs_as_much_as_cost_however_few_scenarios_measure_it)
{
    make_session();
    set_cpu(EPOLL, 8000);
    set_exactly(URING, METRIC_P50, 800);
    set_exactly(EPOLL, METRIC_P50, 100);
    struct scenario four[] = {scenario, scenario, scenario, scenario};
    session.scenarios = four;
    session.scenario_count = 4;
    ck_assert_ptr_nonnull(strstr(session_verdict(&session).text, "That is cost alone"));
    four[3].rate = 1000;
    ck_assert_str_eq(session_verdict(&session).text,
                     "Use epoll: 2.00x io_uring overall (ahead in 1, behind in 4, within the noise "
                     "in 0). That weighs cost (0.50x) and latency (8.00x) equally.");
}

START_TEST(a_quiet_clients_gain_is_shown_with_what_the_others_lost)
{
    make_session();
    scenario.workload = workload_find("handshakes");
    set_exactly(URING, METRIC_LONGEST, 2e6);
    set_exactly(URING, METRIC_THROUGHPUT, 900);
    set_exactly(FAST_PEER, METRIC_LONGEST, 1e8);
    set_exactly(FAST_PEER, METRIC_THROUGHPUT, 1000);
    struct row row = scenario_row(&session, &scenario, 1 + URING);
    ck_assert_str_eq(row.cells[row.count - 1].text, "50.0x");
    ck_assert_str_eq(row.remarks.text, "at 90% of libev's rate");
}

/* The caller frees it. */
static char *written_by(void (*write)(FILE *out, const struct session *session))
{
    char *text = NULL;
    size_t size = 0;
    FILE *out = open_memstream(&text, &size);
    write(out, &session);
    fclose(out);
    return text;
}

START_TEST(latency_is_charted_by_percentile_where_it_decides)
{
    void (*const writers[])(FILE *, const struct session *) = {html_write,
                                                               overview_write_with_percentiles};
    make_session();
    set_exactly(URING, METRIC_P50, 1e4);
    set_exactly(URING, METRIC_LONGEST, 1e6);
    for (size_t i = 0; i < 4; i++) {
        scenario.rate = i < 2 ? 0 : 1000;
        char *text = written_by(writers[i % 2]);
        ck_assert_int_eq(strstr(text, "by percentile") && strstr(text, ">longest<"), i >= 2);
        ck_assert_ptr_null(strstr(text, "nan"));
        free(text);
    }
}

START_TEST(names_stay_text_on_the_page)
{
    make_session();
    char *page = written_by(html_write);
    ck_assert_ptr_nonnull(strstr(page, "<svg"));
    ck_assert_ptr_nonnull(strstr(page, "&#60;script&#62;&#34;a\\b&#34;&#38;?? é"));
    ck_assert_ptr_null(strstr(page, "<script"));
    ck_assert_ptr_null(strstr(page, "nan"));
    free(page);
}

static FILE *saved_session(void)
{
    FILE *file = tmpfile();
    json_write(file, &session);
    return file;
}

static char report[4096];
static struct line problem;

/* Moves the contents to a file that has a name, and closes `file`. */
static struct line name_file(FILE *file)
{
    struct line path = {"/tmp/rota-test-XXXXXX"};
    FILE *named = fdopen(mkstemp(path.text), "w");
    ck_assert_ptr_nonnull(named);
    rewind(file);
    for (int byte; (byte = getc(file)) != EOF;)
        putc(byte, named);
    fclose(named);
    fclose(file);
    return path;
}

/* Closes both files. */
static int compare(FILE *old, FILE *new)
{
#ifndef HAVE_JANSSON
    skip_test("compare needs jansson");
#endif
    struct line paths[] = {name_file(old), name_file(new)};
    struct options options = {.threshold_percent = 5};
    options.compared[0] = paths[0].text;
    options.compared[1] = paths[1].text;
    FILE *out = fmemopen(report, sizeof report, "w");
    int status = compare_files(out, &options, &problem);
    fclose(out);
    remove(paths[0].text);
    remove(paths[1].text);
    return status;
}

static int compare_after_change(size_t entrant, double cpu)
{
    make_session();
    FILE *old = saved_session();
    set_cpu(entrant, cpu);
    return compare(old, saved_session());
}

START_TEST(names_and_figures_survive_json)
{
    ck_assert_int_eq(compare_after_change(SERVER, 2500), 0);
    ck_assert_ptr_nonnull(strstr(report, "<script>\"a\\b\"&?? é"));
    ck_assert_ptr_nonnull(strstr(report, "5.00 us ->    2.50 us   -50.0%  better"));
}

START_TEST(only_a_real_loss_of_ours_is_a_regression)
{
    ck_assert_int_eq(compare_after_change(URING, 4000), 0);
    ck_assert_int_eq(compare_after_change(URING, 4150), 0);
    ck_assert_int_eq(compare_after_change(FAST_PEER, 9000), 0);
    ck_assert_int_eq(compare_after_change(SERVER, 5500), 1);
    ck_assert_int_eq(compare_after_change(URING, 4400), 1);
    ck_assert_ptr_nonnull(strstr(report, "+10.0%  worse: REGRESSION"));

    make_session();
    FILE *old = saved_session();
    results[URING].figures[METRIC_CPU] = (struct figure){5000, 4000, 6000};
    ck_assert_int_eq(compare(old, saved_session()), 0);
}

START_TEST(a_new_failure_is_a_regression)
{
    make_session();
    FILE *old = saved_session();
    set_cpu(EPOLL, NAN);
    results[EPOLL].failure = line_of("it died");
    ck_assert_int_eq(compare(old, saved_session()), 1);
}

static FILE *saved_remote_session(const char *client_cpu)
{
    make_session();
    session.remote = (struct remote){{"server:7000"}, {.cpu = line_of("%s", client_cpu)}};
    return saved_session();
}

START_TEST(a_remote_run_is_compared_only_with_another)
{
    make_session();
    FILE *local = saved_session();
    ck_assert_int_eq(compare(local, saved_remote_session("a")), 2);
    ck_assert_ptr_nonnull(strstr(problem.text, "the new run was across a network"));
    FILE *remote = saved_remote_session("a");
    make_session();
    ck_assert_int_eq(compare(remote, saved_session()), 2);
    ck_assert_ptr_nonnull(strstr(problem.text, "the old run was across a network"));

    ck_assert_int_eq(compare(saved_remote_session("a"), saved_remote_session("a")), 0);
    ck_assert_ptr_null(strstr(report, "different machines"));
    ck_assert_int_eq(compare(saved_remote_session("a"), saved_remote_session("b")), 0);
    ck_assert_ptr_nonnull(strstr(report, "clients on different machines"));
}

#define SAVED(format, title, median)                                                     \
    "{\"format\": " format ", \"scenarios\": [{\"title\": \"" title "\", \"workload\": " \
    "\"echo\", \"settings\": {\"size\": [64]}, \"headline\": \"cpu_ns\", \"results\": "  \
    "[{\"name\": "                                                                       \
    "\"rota/epoll\", \"kind\": \"rota\", \"figures\": {\"cpu_ns\": {\"median\": " median \
    ", \"low\": " median ", \"high\": " median "}}}]}]}"

static FILE *file_of(const char *text)
{
    FILE *file = tmpfile();
    fputs(text, file);
    return file;
}

START_TEST(a_file_that_was_saved_again_still_shows_a_regression)
{
    static const char *const files[] = {
        "\xef\xbb\xbf" SAVED("1", "echo: 64 B", "5000") "\r\n",
        SAVED("1.0", "echo: 64 B", "5.0e3"),
        SAVED("1", "echo: 64\\u00a0B", "5000"),
    };
    for (size_t i = 0; i < sizeof files / sizeof *files; i++) {
        ck_assert_int_eq(compare(file_of(SAVED("1", "echo: 64 B", "4000")), file_of(files[i])), 1);
        ck_assert_ptr_null(strstr(report, "not measured"));
        ck_assert_int_eq(compare(file_of(files[i]), file_of(SAVED("1", "echo: 64 B", "6000"))), 1);
    }
}

START_TEST(files_that_cannot_be_compared_are_refused)
{
    static const char *const files[][2] = {
        {"{\"format\": 1,", "line 1"},
        {"", "is empty"},
        {"\xff\xfe{", "UTF-8"},
        {"\xef\xbb{}", "line 1"},
        {SAVED("\"1\"", "echo", "1"), "\"format\" is not a number"},
        {SAVED("1", "echo", "\"1\""), "echo: rota/epoll: cpu_ns"},
        {SAVED("1", "echo", "null"), "echo: rota/epoll: cpu_ns"},
        {"[]", "not written by rota-bench"},
        {"{\"format\": 2, \"scenarios\": []}", "format 2"},
        {"{\"format\": 1, \"scenarios\": [7, {\"title\": \"echo\", \"results\": 1}]}", "in common"},
    };
    make_session();
    for (size_t i = 0; i < sizeof files / sizeof *files; i++) {
        ck_assert_int_eq(compare(saved_session(), file_of(files[i][0])), 2);
        ck_assert_msg(strstr(problem.text, files[i][1]), "said: %s", problem.text);
    }
}

void add_tests(void)
{
    add_plain_test(a_figure_is_the_median_with_outliers_trimmed);
    add_plain_test(percentiles_cover_more_samples_than_are_kept);
    add_plain_test(results_are_judged_against_the_best_peer);
    add_plain_test(a_busy_client_with_an_idle_server_is_called_the_limit);
    add_plain_test(the_verdict_names_the_better_backend);
    add_plain_test(a_backends_variant_is_not_taken_for_another_backend);
    add_plain_test(latency_on_a_busy_machine_decides_nothing);
    add_plain_test(latency_weighs_as_much_as_cost_however_few_scenarios_measure_it);
    add_plain_test(a_quiet_clients_gain_is_shown_with_what_the_others_lost);
    add_plain_test(latency_is_charted_by_percentile_where_it_decides);
    add_plain_test(names_stay_text_on_the_page);
    add_plain_test(names_and_figures_survive_json);
    add_plain_test(only_a_real_loss_of_ours_is_a_regression);
    add_plain_test(a_new_failure_is_a_regression);
    add_plain_test(a_remote_run_is_compared_only_with_another);
    add_plain_test(a_file_that_was_saved_again_still_shows_a_regression);
    add_plain_test(files_that_cannot_be_compared_are_refused);
}
