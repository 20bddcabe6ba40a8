/* rota-bench's command line. */
#include "bench/common/clock.h"
#include "bench/options.h"
#include "tests/support/harness.h"

#include <string.h>

static struct options options;
static struct line problem;

static bool parse(const char *command_line)
{
    static struct line copy;
    const char *arguments[32];
    size_t count = 0;
    strncpy(copy.text, command_line, sizeof copy.text - 1);
    for (char *word = strtok(copy.text, " "); word; word = strtok(NULL, " "))
        arguments[count++] = word;
    return options_parse(&options, count, arguments, &problem);
}

START_TEST(the_slow_workloads_run_only_on_request)
{
    ck_assert(parse(""));
    ck_assert_int_eq(options.command, COMMAND_RUN);
    ck_assert(options.chosen[workload_find("echo") - workloads]);
    ck_assert(options.chosen[workload_find("neighbors") - workloads]);
    ck_assert(!options.chosen[workload_find("accepts") - workloads]);
    ck_assert(parse("all"));
    for (size_t i = 0; i < WORKLOADS; i++)
        ck_assert(options.chosen[i]);
}

START_TEST(all_means_the_network_workloads_across_a_network)
{
    ck_assert(parse("all --remote a:1"));
    ck_assert(options.chosen[workload_find("accepts") - workloads]);
    ck_assert(!options.chosen[workload_find("proxy") - workloads]);
    ck_assert(!options.chosen[workload_find("files") - workloads]);
}

START_TEST(a_setting_survives_being_sent)
{
    ck_assert(parse("echo --size 1+64M --work 10kx100ms+0+3x1us --transport unix --rate 10M"));
    static const enum axis sent[] = {AXIS_SIZE, AXIS_WORK, AXIS_TRANSPORT, AXIS_RATE};
    for (size_t i = 0; i < COUNT_OF(sent); i++) {
        const struct setting *setting = options.sweeps[sent[i]].settings;
        struct sweep again;
        ck_assert(sweep_parse(sent[i], setting_argument(sent[i], setting).text, &again, &problem));
        ck_assert_mem_eq(again.settings, setting, sizeof *setting);
    }
}

START_TEST(lists_are_swept_and_sums_are_mixed)
{
    ck_assert(parse("Echo --size 64,4k,1+1M --connections=10k --transport unix,TCP"));
    ck_assert(options.chosen[workload_find("echo") - workloads]);
    ck_assert(!options.chosen[workload_find("bulk") - workloads]);
    const struct sweep *sizes = &options.sweeps[AXIS_SIZE];
    ck_assert_uint_eq(sizes->count, 3);
    ck_assert_uint_eq(sizes->settings[1].parts[0], 4096);
    ck_assert_str_eq(setting_value(AXIS_SIZE, &sizes->settings[2]).text, "1 B + 1 MiB");
    ck_assert_uint_eq(options.sweeps[AXIS_CONNECTIONS].settings[0].parts[0], 10000);
    ck_assert_uint_eq(options.sweeps[AXIS_TRANSPORT].settings[0].parts[0], TRANSPORT_UNIX);
}

START_TEST(work_can_be_mostly_cheap)
{
    ck_assert(parse("bursts --work 0,15µs,9x10us+0.3ms,3*1us"));
    const struct sweep *work = &options.sweeps[AXIS_WORK];
    ck_assert_uint_eq(work->count, 4);
    ck_assert_double_eq(setting_mean(&work->settings[0]), 0);
    ck_assert_double_eq(setting_mean(&work->settings[1]), 15000);
    ck_assert_double_eq(setting_mean(&work->settings[2]), 39000);
    ck_assert_str_eq(setting_phrase(AXIS_WORK, &work->settings[2]).text,
                     "9 x 10 us + 300 us of work");
    ck_assert_uint_eq(work->settings[3].repeats[0], 3);
}

static const struct {
    const char *text;
    enum unit unit;
    uint64_t value;
} spellings[] = {
    {"4K", UNIT_BYTES, 4096},
    {"4kb", UNIT_BYTES, 4096},
    {"1.5 MiB", UNIT_BYTES, 3 << 19},
    {"1200B", UNIT_BYTES, 1200},
    {"2.5k", UNIT_COUNT, 2500},
    {"1M", UNIT_COUNT, 1000000},
    {"200ms", UNIT_NANOSECONDS, 200 * MILLISECOND},
    {".5", UNIT_NANOSECONDS, SECOND / 2},
    {"50µs", UNIT_NANOSECONDS, 50000},
    {"15μs", UNIT_NANOSECONDS, 15000},
    {"0.3ms", UNIT_NANOSECONDS, 300000},
    {"15 usec", UNIT_NANOSECONDS, 15000},
    {"5%", UNIT_PERCENT, 5},
};

START_TEST(ordinary_spellings_are_understood)
{
    for (size_t i = 0; i < COUNT_OF(spellings); i++) {
        uint64_t value = 0;
        const char *text = spellings[i].text;
        ck_assert(quantity_parse(text, strlen(text), spellings[i].unit, &value));
        ck_assert_uint_eq(value, spellings[i].value);
    }
}

START_TEST(figures_are_rounded_to_three_digits)
{
    ck_assert_str_eq(quantity_rounded(4512, UNIT_NANOSECONDS).text, "4.51 us");
    ck_assert_str_eq(quantity_rounded(999999, UNIT_COUNT).text, "1.00M");
    ck_assert_str_eq(quantity_rounded(0.031, UNIT_COUNT).text, "0.031");
    ck_assert_str_eq(quantity_rounded(84, UNIT_BYTES).text, "84 B");
}

static const char *const mistakes[][2] = {
    {"--sise 4", "unknown option --sise"},
    {"-x", "unknown option -x"},
    {"ehco", "unknown workload 'ehco'"},
    {"--size", "--size needs a value"},
    {"--json --quick", "--json needs a value"},
    {"--size=", "--size needs a value"},
    {"--quick=yes", "--quick takes no value"},
    {"--size 4q", "--size: '4q' is not a size from 1 B to 64 MiB"},
    {"--size 0", "--size: '0'"},
    {"--size 1.5", "--size: '1.5'"},
    {"--size 64,,1", "--size: ''"},
    {"--size 1+1+1+1+1+1+1+1+1", "--size: at most 8"},
    {"--depth 1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1", "at most 32"},
    {"--connections -1", "--connections: '-1'"},
    {"--connections 18446744073709551617", "--connections: '1844"},
    {"--duration 99999999999999999s", "--duration: '9999"},
    {"--rounds 1\n\033", "--rounds: '1?"},
    {"--transport sctp", "--transport: 'sctp'"},
    {"--work 15", "--work: '15' is not a time from 0 ns to 100 ms"},
    {"--work 0x15us", "--work: '0' is not a whole number from 1 to 10k"},
    {"--work 9x", "--work: '' is not a time"},
    {"--work 15us+", "--work: '' is not a time"},
    {"--size 2x64", "--size: '2x64'"},
    {"--burst 0", "--burst: '0'"},
    {"--burst 4+8", "--burst: '4+8'"},
    {"proxy --work 1us", "--work does not apply"},
    {"timers --size 64", "--size does not apply"},
    {"serve", "serve needs an address"},
    {"serve a:1 b:2", "'b:2' is a second"},
    {"serve a:1 --size 1", "--size does not apply to serve"},
    {"serve a:1 --remote b:1", "--remote does not apply to serve"},
    {"--timeout 1", "--timeout applies only to serve"},
    {"--threshold 1", "--threshold applies only to compare"},
    {"compare a b --peers c", "--peers does not apply to compare"},
    {"--remote a:1 echo timers", "timers cannot be remote"},
    {"--remote a:1 proxy", "proxy cannot be remote"},
    {"--remote a:1 --server b", "--server cannot be remote"},
    {"--remote a:1 --peers b", "--peers cannot be remote"},
    {"--remote a:1 --cores 1", "--cores does not apply"},
    {"--remote a:1 --timers 1", "--timers does not apply"},
    {"--remote a:1 --transport tcp,unix", "a Unix socket cannot"},
    {"compare a", "compare needs two files"},
    {"compare a b c", "'c' is a third"},
};

START_TEST(a_mistake_gets_one_line_that_names_it)
{
    for (size_t i = 0; i < COUNT_OF(mistakes); i++) {
        ck_assert_msg(!parse(mistakes[i][0]), "took: %s", mistakes[i][0]);
        ck_assert_msg(strstr(problem.text, mistakes[i][1]), "said: %s", problem.text);
        ck_assert_ptr_null(strpbrk(problem.text, "\n\033"));
    }
}

START_TEST(every_default_is_a_valid_setting)
{
    for (size_t i = 0; i < WORKLOADS; i++) {
        for (enum axis axis = 0; axis < AXES; axis++) {
            const char *text = workloads[i].defaults[axis];
            struct sweep sweep;
            ck_assert(!text || !*text || sweep_parse(axis, text, &sweep, &problem));
        }
    }
}

void add_tests(void)
{
    add_plain_test(the_slow_workloads_run_only_on_request);
    add_plain_test(all_means_the_network_workloads_across_a_network);
    add_plain_test(a_setting_survives_being_sent);
    add_plain_test(lists_are_swept_and_sums_are_mixed);
    add_plain_test(work_can_be_mostly_cheap);
    add_plain_test(ordinary_spellings_are_understood);
    add_plain_test(figures_are_rounded_to_three_digits);
    add_plain_test(a_mistake_gets_one_line_that_names_it);
    add_plain_test(every_default_is_a_valid_setting);
}
