#include "bench/report/report.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { BAR_WIDTH = 30 };

static bool on_terminal(void)
{
    const char *terminal = getenv("TERM");
    return isatty(STDERR_FILENO) && !(terminal && strcmp(terminal, "dumb") == 0);
}

void progress_step(const struct session *session, const struct scenario *scenario)
{
    static size_t done;
    size_t total = 0;
    for (size_t i = 0; i < session->scenario_count; i++)
        total += session->scenarios[i].result_count * session->rounds;
    if (!total || !on_terminal())
        return;
    char bar[BAR_WIDTH + 1] = "";
    memset(bar, '#', BAR_WIDTH * done / total);
    fprintf(stderr, "\r\033[K[%-*s] %2zu%% %s", BAR_WIDTH, bar, 100 * done / total,
            scenario->workload->name);
    done++;
}

void progress_clear(void)
{
    if (on_terminal())
        fputs("\r\033[K", stderr);
}
