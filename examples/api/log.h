/* Messages for standard error, whose reader may be slow, written without blocking the loop. */
#ifndef EXAMPLES_API_LOG_H
#define EXAMPLES_API_LOG_H

#include <rota.h>

int log_open(rota_loop *loop);
/* Logs the first line of `message`, or drops it if too many are waiting. */
void log_line(const char *subject, const char *message);

#endif
