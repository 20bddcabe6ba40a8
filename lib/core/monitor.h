/* Timing each callback and phase, for the stall hooks and the trace. */
#ifndef ROTA_CORE_MONITOR_H
#define ROTA_CORE_MONITOR_H

#include "core/callback.h"

/* Something that took time: a callback, a drain or a phase. */
struct activity {
    const char *name;
    any_fn *function; /* NULL for the loop's own */
    int64_t began;
};

struct trace;

/* If another loop or process is tracing to `path`, this takes "path.2", and so on. */
int rota__trace_open(struct memory *memory, const char *path, size_t limit, struct trace **trace);
void rota__trace_add(struct trace *trace, const struct activity *activity, int64_t ended);
/* Writes what is buffered. The file is then valid JSON, even if the process is killed. */
void rota__trace_flush(struct trace *trace);
/* Without `flush`, for a forked child, the file is left alone. Returns the first error met. */
int rota__trace_close(struct memory *memory, struct trace *trace, bool flush);

#endif
