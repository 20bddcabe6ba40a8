/* The virtual and manual clocks, and through them the wheel, against a plain list. */
#include "tests/support/core.h"

#include <inttypes.h>

#define YEAR (INT64_C(365) * 86400 * 1000 * MS)

enum { MOST_TIMERS = 1500, ROUNDS = 4000, CROWD = 60000 };

START_TEST(the_real_clock_is_the_monotonic_one_and_cannot_be_moved)
{
    int64_t before = monotonic_ns();
    int64_t now = rota_now(loop).ns;
    ck_assert(before <= now && now <= monotonic_ns());
    ck_assert_int_ge(rota_now(NULL).ns, now);
    ck_assert_int_eq(rota_advance_clock(loop, rota_ms(1)), -EINVAL);
}
END_TEST

START_TEST(a_manual_clock_moves_only_when_told)
{
    use_clock(ROTA_CLOCK_MANUAL);
    ck_ok(rota_timer_start(loop, rota_ms(2), note_arg, WORD("due"), NULL));
    ck_assert_int_eq(rota_loop_step(loop, rota_ms(5)), 1);
    ck_assert_int_eq(rota_now(loop).ns, 0);
    ck_ok(rota_advance_clock(loop, (rota_duration){2 * MS - 1}));
    ck_assert_int_eq(step_now(), 1);
    ck_assert_int_eq(rota_loop_timeout(loop), -1);
    ck_ok(rota_advance_clock(loop, (rota_duration){1}));
    ck_assert_int_eq(rota_loop_timeout(loop), 0);
    ck_assert_str_eq(notes(), "");
    ck_assert_int_eq(step_now(), 0);
    ck_assert_str_eq(notes(), "due");
}
END_TEST

START_TEST(a_clock_goes_neither_backwards_nor_past_its_end)
{
    use_clock(ROTA_CLOCK_MANUAL);
    ck_ok(rota_timer_start(loop, rota_forever(), must_not_run, NULL, NULL));
    ck_assert_int_eq(rota_advance_clock(loop, rota_us(-1)), -EINVAL);
    ck_assert_int_eq(rota_advance_clock(loop, rota_forever()), -EOVERFLOW);
    ck_ok(rota_timer_start(loop, (rota_duration){INT64_MAX - 1}, note_arg, WORD("last"), NULL));
    ck_ok(rota_advance_clock(loop, (rota_duration){INT64_MAX - 1}));
    ck_assert_int_eq(rota_advance_clock(loop, rota_us(1)), -EOVERFLOW);
    ck_ok(rota_timer_start(loop, rota_ms(1), must_not_run, NULL, NULL));
    ck_assert_int_eq(step_now(), 1);
    ck_assert_str_eq(notes(), "last");
}
END_TEST

START_TEST(a_virtual_clock_jumps_no_further_than_a_step_may_wait)
{
    use_clock(ROTA_CLOCK_VIRTUAL);
    ck_ok(rota_timer_start(loop, rota_seconds(5000), note_arg, WORD("due"), NULL));
    step_now();
    ck_assert_int_eq(rota_now(loop).ns, 0);
    ck_assert_int_eq(rota_loop_step(loop, rota_seconds(3600)), 1);
    ck_assert_int_eq(rota_now(loop).ns, rota_seconds(3600).ns);
    ck_assert_int_eq(rota_loop_step(loop, rota_seconds(3600)), 1);
    ck_assert_int_eq(rota_now(loop).ns, rota_seconds(5000).ns);
    ck_assert_int_eq(step_now(), 0);
    ck_assert_str_eq(notes(), "due");
}
END_TEST

START_TEST(a_virtual_clock_stands_still_while_anything_is_ready)
{
    struct probe probe;
    use_clock(ROTA_CLOCK_VIRTUAL);
    open_probe(&probe, ROTA_READABLE);
    probe.then = take_byte;
    ck_ok(rota_timer_start(loop, rota_seconds(60), stop_loop, NULL, NULL));
    for (int i = 0; i < 3; i++)
        make_readable(&probe);
    while (probe.calls < 3)
        ck_assert_int_eq(rota_loop_step(loop, rota_forever()), 1);
    ck_assert_int_eq(rota_now(loop).ns, 0);
    ck_ok(rota_loop_run(loop));
    ck_assert_int_eq(rota_now(loop).ns, rota_seconds(60).ns);
    close_probe(&probe);
}
END_TEST

static int fired;

static void check_on_time(rota_loop *running, void *deadline)
{
    REQUIRE(rota_now(running).ns == *(int64_t *)deadline);
    fired++;
}

static void start_on_time(int64_t delay, int64_t *deadline, rota_timer *timer)
{
    *deadline = rota_now(loop).ns + delay;
    REQUIRE(rota_timer_start(loop, (rota_duration){delay}, check_on_time, deadline, timer) == 0);
}

START_TEST(a_virtual_clock_does_not_jump_to_a_cancelled_timer)
{
    struct probe probe;
    int64_t deadline;
    rota_timer timer;
    use_clock(ROTA_CLOCK_VIRTUAL);
    open_probe(&probe, ROTA_READABLE);
    for (int i = 0; i < 100; i++) {
        start_on_time(YEAR + i, &deadline, &timer);
        ck_ok(rota_timer_cancel(timer));
    }
    ck_assert_int_eq(rota_loop_step(loop, rota_ms(1)), 1);
    close_probe(&probe);
    ck_assert_int_le(rota_now(loop).ns, MS);
    start_on_time(5 * MS, &deadline, NULL);
    ck_ok(rota_loop_run(loop));
    ck_assert_int_eq(fired, 1);
}
END_TEST

START_TEST(short_timers_cross_every_power_of_two_beside_a_maximal_one)
{
    int64_t deadline;
    rota_timer longest;
    use_clock(ROTA_CLOCK_VIRTUAL);
    ck_ok(rota_timer_start(loop, (rota_duration){INT64_MAX - 1}, must_not_run, NULL, &longest));
    ck_ok(rota_timer_unref(longest));
    for (int bit = 31; bit < 63; bit++) {
        int64_t start = (INT64_C(1) << bit) - 500 * MS;
        ck_ok(rota_advance_clock(loop, (rota_duration){start - rota_now(loop).ns}));
        for (int i = 0; i < 3; i++) {
            start_on_time(333 * MS, &deadline, NULL);
            ck_ok(rota_loop_run(loop));
        }
    }
    ck_assert_int_eq(fired, 32 * 3);
}
END_TEST

START_TEST(delays_of_every_magnitude_are_exact)
{
    static int64_t deadlines[42][4];
    use_clock(ROTA_CLOCK_VIRTUAL);
    for (int i = 0; i < COUNT_OF(deadlines); i++) {
        int64_t span = INT64_C(1) << (20 + i);
        const int64_t delays[] = {3 * span, span + 1, span, span - 1};
        for (int j = 0; j < COUNT_OF(delays); j++)
            start_on_time(delays[j], &deadlines[i][j], NULL);
    }
    ck_ok(rota_loop_run(loop));
    ck_assert_int_eq(fired, 42 * 4);
}
END_TEST

/* What a timer should be doing. */
struct model {
    rota_timer timer;
    bool live;
    bool armed;
    bool repeats;
    int64_t period;
    int64_t deadline;
    uint64_t order;
};

static struct model models[MOST_TIMERS];
static int model_count;
static uint64_t next_order;
static uint64_t seed;
static uint64_t random_state;
static rota_fn on_model;

#define EXPECT(condition) \
    ((condition) ? (void)0 : (void)ck_abort_msg("seed %" PRIu64 ": %s", seed, #condition))

static uint64_t random_below(uint64_t limit)
{
    return next_random(&random_state) % limit;
}

/* Of any magnitude up to `bits`; often round, so that deadlines coincide. */
static int64_t random_span(int bits)
{
    if (random_below(3) == 0)
        return (int64_t)random_below(8) * MS;
    return (int64_t)random_below(UINT64_C(2) << random_below((uint64_t)bits));
}

static const struct model *first_due(void)
{
    const struct model *first = NULL;
    for (const struct model *model = models; model < models + model_count; model++) {
        if (model->armed && (!first || model->deadline < first->deadline ||
                             (model->deadline == first->deadline && model->order < first->order)))
            first = model;
    }
    return first;
}

static void arm_model(struct model *model, int64_t period)
{
    model->live = model->armed = true;
    model->period = period;
    model->deadline = rota_now(loop).ns + (period > MS ? period : MS);
    model->order = next_order++;
}

static void change_a_timer(void)
{
    struct model *model = &models[random_below((uint64_t)model_count)];
    rota_duration delay = {random_span(55) + (random_below(2) ? MS : 0)};
    if (!model->live) {
        EXPECT(rota_timer_cancel(model->timer) == -ESTALE);
        model->repeats = random_below(16) == 0;
        EXPECT((model->repeats ? rota_timer_repeat : rota_timer_start)(loop, delay, on_model, model,
                                                                       &model->timer) == 0);
        arm_model(model, delay.ns);
    } else if (random_below(3)) {
        EXPECT(rota_timer_restart(model->timer, delay) == 0);
        arm_model(model, delay.ns);
    } else {
        EXPECT(rota_timer_cancel(model->timer) == 0);
        model->live = model->armed = false;
    }
}

static void on_model(rota_loop *running, void *arg)
{
    struct model *model = arg;
    EXPECT(model->deadline <= rota_now(running).ns && model == first_due());
    model->armed = false;
    fired++;
    while (random_below(3) == 0)
        change_a_timer();
    if (model->live && !model->armed && model->repeats)
        arm_model(model, model->period);
    model->live = model->armed;
}

static void let_time_pass(void)
{
    const struct model *first = first_due();
    int64_t span = random_span(54);
    if (!first || random_below(4) == 0) {
        EXPECT(rota_advance_clock(loop, (rota_duration){span}) == 0);
    } else {
        int64_t limit = rota_now(loop).ns + span;
        EXPECT(rota_loop_step(loop, (rota_duration){span}) == 1);
        EXPECT(rota_now(loop).ns == (first->deadline < limit ? first->deadline : limit));
    }
    bool alive = step_now();
    first = first_due();
    EXPECT(alive == (first != NULL) && (!first || first->deadline > rota_now(loop).ns));
}

START_TEST(the_wheel_agrees_with_a_list_across_years)
{
    const int counts[] = {3, 40, 300, MOST_TIMERS};
    remake_loop((rota_loop_options){.clock = ROTA_CLOCK_VIRTUAL, .no_nested_clamp = true});
    random_state = seed = (uint64_t)_i + 1;
    model_count = counts[_i % COUNT_OF(counts)];
    for (int round = 0; round < ROUNDS || rota_now(loop).ns < 3 * YEAR; round++) {
        /* Now and then, enough at once for cancelled timers to outnumber the rest. */
        uint64_t changes = random_below(round % 1000 ? 6 : 20000);
        while (changes-- > 0)
            change_a_timer();
        let_time_pass();
    }
    EXPECT(fired > 500);
}
END_TEST

static void check_order(rota_loop *running, void *deadline)
{
    static const int64_t *previous;
    const int64_t *this = deadline;
    REQUIRE(*this <= rota_now(running).ns);
    REQUIRE(!previous || *previous < *this || (*previous == *this && previous < this));
    previous = this;
    fired++;
}

START_TEST(a_crowd_fires_by_deadline_and_then_in_starting_order)
{
    static int64_t deadlines[CROWD];
    const uint64_t spreads[] = {1, 50, 5000, 1000 * MS};
    use_clock(ROTA_CLOCK_MANUAL);
    for (int i = 0; i < CROWD; i++) {
        deadlines[i] = MS + (int64_t)random_below(spreads[_i]);
        REQUIRE(rota_timer_start(loop, (rota_duration){deadlines[i]}, check_order, &deadlines[i],
                                 NULL) == 0);
    }
    ck_ok(rota_advance_clock(loop, rota_ms(1)));
    while (step_now())
        REQUIRE(rota_advance_clock(loop, (rota_duration){(int64_t)spreads[_i] / 7 + 1}) == 0);
    ck_assert_int_eq(fired, CROWD);
}
END_TEST

void add_tests(void)
{
    add_plain_test(the_real_clock_is_the_monotonic_one_and_cannot_be_moved);
    add_test(a_manual_clock_moves_only_when_told);
    add_test(a_clock_goes_neither_backwards_nor_past_its_end);
    add_test(a_virtual_clock_jumps_no_further_than_a_step_may_wait);
    add_test(a_virtual_clock_stands_still_while_anything_is_ready);
    add_test(a_virtual_clock_does_not_jump_to_a_cancelled_timer);
    add_test(short_timers_cross_every_power_of_two_beside_a_maximal_one);
    add_test(delays_of_every_magnitude_are_exact);
    add_loop_test(the_wheel_agrees_with_a_list_across_years, 8);
    add_loop_test(a_crowd_fires_by_deadline_and_then_in_starting_order, 4);
}
