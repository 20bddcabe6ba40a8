/* A timer that nothing else in the loop may starve. It does not count as progress, and does not
 * keep the loop alive. */
#include "driver.h"

/* A shorter one would be clamped to this. */
#define PERIOD rota_ms(4)

static int64_t last_beat;

static void beat(rota_loop *loop, void *arg)
{
    (void)arg;
    last_beat = rota_now(loop).ns;
}

void start_heartbeat(void)
{
    rota_timer timer;
    EXPECT(rota_timer_repeat(run.loop, PERIOD, beat, NULL, &timer) == 0);
    EXPECT(rota_timer_unref(timer) == 0);
    beat(run.loop, NULL);
}

void check_heartbeat(void)
{
    EXPECT(run.step_began - last_beat <= PERIOD.ns && "timers keep firing");
}
