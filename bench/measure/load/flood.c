/* A stream workload as the noise beside a quiet client. */
#include "bench/measure/load/load.h"

#include "bench/common/clock.h"

static bool open_both(struct load *load)
{
    return stream_driver.open(load) && quiet_open(load);
}

/* The quiet client stops at the deadline, since the noise dies away after that. */
static bool run(struct load *load, int64_t duration_ns)
{
    if (!quiet_start(load, now_ns() + duration_ns))
        return false;
    bool flooded = stream_driver.run(load, duration_ns);
    return quiet_finish(load) && flooded;
}

static void close_both(struct load *load)
{
    quiet_close(load);
    stream_driver.close(load);
}

const struct load_driver flood_driver = {open_both, run, close_both};
