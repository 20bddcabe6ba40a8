/* Plays each seed's async functions again and again, cancelling them one microtask later each time.
 * ROTA_TEST_SEED is the first seed, and ROTA_TEST_RUNS says how many. */
#include "driver.h"
#include "tests/support/harness.h"

enum { ROOTS = 5, DEFAULT_SEEDS = 60, TURNS_TO_REST = 40 };

static void take_turns(void)
{
    for (int turn = 0; turn < TURNS_TO_REST; turn++)
        EXPECT(rota_loop_step(run.loop, rota_ms(0)) >= 0);
}

static void on_unhandled(rota_loop *unused, const rota_value *reason, void *arg)
{
    (void)unused, (void)arg;
    EXPECT(may_go_unhandled(reason->result));
}

/* Returns whether there were that many steps. Frees the loop in mid-flight if `cut_short`. */
static bool play(uint64_t seed, size_t step, bool cut_short)
{
    choose_from_seed(seed);
    remake_loop((rota_loop_options){.clock = ROTA_CLOCK_MANUAL});
    run = (struct run){.loop = loop};
    rota_on_unhandled_rejection(loop, on_unhandled, NULL);
    function_subject.start();
    cancel_at_step(step);
    for (int i = 0; i < ROOTS; i++)
        function_subject.act();
    for (int ms = 0; ms < 12 && !(cut_short && steps_counted() >= step); ms++) {
        if (cut_short) {
            EXPECT(rota_loop_step(loop, rota_ms(0)) >= 0);
        } else {
            take_turns();
            function_subject.at_rest();
        }
        rota_advance_clock(loop, rota_ms(1));
    }
    bool was_reached = steps_counted() >= step;
    for (int round = 0; round < 2 && !cut_short; round++) {
        function_subject.wind_down();
        take_turns();
        function_subject.at_rest();
    }
    remake_loop((rota_loop_options){0});
    function_subject.check();
    return was_reached;
}

static void play_seed(uint64_t seed)
{
    for (size_t step = 1; play(seed, step, false); step++) {
        if (step % 8 == 0)
            play(seed, step, true);
    }
}

START_TEST(cancelling_at_any_step_loses_nothing)
{
    for_each_seed(DEFAULT_SEEDS, play_seed);
}
END_TEST

void add_tests(void)
{
    add_plain_test(cancelling_at_any_step_loses_nothing);
}
