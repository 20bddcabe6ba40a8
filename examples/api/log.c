#include "log.h"

#include "text.h"

#include <stdio.h>

enum { MAX_WAITING_LINES = 100 };

static rota_channel lines;

static int write_line(void *line)
{
    return fputs(line, stderr);
}

static rota_value write_lines(rota_loop *loop, void *arg)
{
    (void)arg;
    rota_value line;
    while (rota_await(rota_channel_receive(lines), &line) >= 0) {
        rota_await(rota_job_start_async(loop, write_line, line.data), NULL);
        rota_value_free(&line);
    }
    return rota_result(0);
}

int log_open(rota_loop *loop)
{
    int error = rota_channel_new(loop, MAX_WAITING_LINES, &lines);
    return error ? error : rota_async_start(loop, write_lines, NULL);
}

void log_line(const char *subject, const char *message)
{
    char *text;
    if (asprintf(&text, "api: %s: %.*s\n", subject, (int)strcspn(message, "\n"), message) < 0)
        return;
    rota_value line = own_text(text);
    if (rota_channel_try_send(lines, &line) < 0)
        rota_value_free(&line);
}
