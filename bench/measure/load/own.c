/* Directs a program that makes its own load: see common/job.h. */
#include "bench/measure/load/load.h"

#include "bench/common/clock.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* One step with millions of timers can take many seconds. */
#define PATIENCE (120 * SECOND)

static bool number_after(const struct line *line, const char *prefix, int64_t *number)
{
    if (strncmp(line->text, prefix, strlen(prefix)) != 0)
        return false;
    *number = strtoll(line->text + strlen(prefix), NULL, 10);
    return true;
}

static bool run(struct load *load, int64_t duration_ns)
{
    struct line line = line_of("%" PRId64, duration_ns);
    *load->problem = line_of("it stopped answering");
    if (!channel_write(local_channel(), line))
        return false;

    int64_t deadline = now_ns() + duration_ns + PATIENCE;
    while (channel_read(local_channel(), deadline, &line)) {
        int64_t number = 0;
        if (number_after(&line, "done ", &number)) {
            load->operations = number;
            load->bytes = load->operations * scenario_get(load->scenario, AXIS_SIZE, 0);
            return true;
        }
        if (number_after(&line, "sample ", &number))
            samples_add(load->samples, number);
        else
            *load->problem = line;
    }
    return false;
}

static bool open_nothing(struct load *load)
{
    (void)load;
    return true;
}

static void close_nothing(struct load *load)
{
    (void)load;
}

const struct load_driver own_driver = {open_nothing, run, close_nothing};
