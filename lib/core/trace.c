/* The trace file: a JSON array of Chrome's complete events. Every write ends with the closing
 * bracket, and the next overwrites it, so a server that is killed leaves a valid file. */
#include "core/culprit.h"
#include "core/monitor.h"
#include "os/system.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#define ENDING "\n]\n"

enum {
    DEFAULT_LIMIT = 64 << 20,
    SMALLEST_LIMIT = 4096,
    LONGEST_EVENT = 512,
    NAME_SLOTS = 64,
    MOST_FILES = 1024,
};

struct trace {
    int fd;
    int error; /* once set, nothing more is added */
    int process;
    size_t limit;
    size_t written;
    size_t buffered;
    /* A cache, because looking a name up takes microseconds. */
    struct {
        any_fn *function;
        struct function_name name;
    } names[NAME_SLOTS];
    char buffer[64 * 1024];
};

/* -EAGAIN if somebody else is tracing to it. */
static int claim_file(const char *path)
{
    int fd = checked(open(path, O_WRONLY | O_CREAT | O_CLOEXEC | O_NONBLOCK, 0666));
    if (fd < 0)
        return fd;
    int error = checked(flock(fd, LOCK_EX | LOCK_NB));
    if (!error)
        error = checked(ftruncate(fd, 0));
    if (error)
        close(fd);
    return error ? error : fd;
}

static int open_file(const char *path)
{
    int fd = claim_file(path);
    for (int number = 2; fd == -EAGAIN && number <= MOST_FILES; number++) {
        char numbered[PATH_MAX + 8];
        snprintf(numbered, sizeof numbered, "%s.%d", path, number);
        fd = claim_file(numbered);
    }
    return fd;
}

void rota__trace_flush(struct trace *trace)
{
    if (trace->buffered == 0)
        return;
    size_t size = trace->buffered + strlen(ENDING);
    memcpy(trace->buffer + trace->buffered, ENDING, sizeof ENDING);
    int result = checked(pwrite(trace->fd, trace->buffer, size, (off_t)trace->written));
    if (result != (int)size)
        trace->error = result < 0 ? result : -ENOSPC;
    trace->written += trace->buffered;
    trace->buffered = 0;
}

int rota__trace_close(struct memory *memory, struct trace *trace, bool flush)
{
    if (flush)
        rota__trace_flush(trace);
    int error = trace->error;
    close(trace->fd);
    rota__memory_free(memory, trace);
    return error;
}

int rota__trace_open(struct memory *memory, const char *path, size_t limit, struct trace **result)
{
    if (limit && limit < SMALLEST_LIMIT)
        return -EINVAL;
    struct trace *trace = rota__memory_zeroed(memory, sizeof *trace);
    int fd = trace ? open_file(path) : -ENOMEM;
    if (fd < 0) {
        rota__memory_free(memory, trace);
        return fd;
    }
    trace->fd = fd;
    trace->process = (int)getpid();
    trace->limit = limit ? limit : DEFAULT_LIMIT;
    trace->buffered = (size_t)snprintf(trace->buffer, LONGEST_EVENT,
                                       "[\n{\"ph\":\"M\",\"pid\":%d,\"tid\":%d,\"name\":\"thread_"
                                       "name\",\"args\":{\"name\":\"rota loop\"}}",
                                       trace->process, fd);
    rota__trace_flush(trace);
    if (trace->error)
        return rota__trace_close(memory, trace, false);
    *result = trace;
    return 0;
}

/* The name can contain a file's name, so characters that JSON would need escaped become '?'. */
static const char *name_of(struct trace *trace, any_fn *function)
{
    size_t slot = (uintptr_t)function / 16 % NAME_SLOTS;
    char *text = trace->names[slot].name.text;
    if (trace->names[slot].function != function) {
        trace->names[slot].function = function;
        trace->names[slot].name = rota__function_name(function);
        for (char *c = text; *c; c++) {
            if (*c < ' ' || *c > '~' || *c == '"' || *c == '\\')
                *c = '?';
        }
    }
    return text;
}

void rota__trace_add(struct trace *trace, const struct activity *activity, int64_t ended)
{
    if (trace->buffered + 2 * (size_t)LONGEST_EVENT > sizeof trace->buffer)
        rota__trace_flush(trace);
    if (trace->error)
        return;
    const struct activity last = {"the trace is full", NULL, ended};
    if (trace->written + trace->buffered + 2 * (size_t)LONGEST_EVENT > trace->limit) {
        activity = &last;
        trace->error = -EFBIG;
    }
    /* Microseconds, written without the locale's decimal point. */
    int64_t duration = ended - activity->began;
    trace->buffered += (size_t)snprintf(
        trace->buffer + trace->buffered, LONGEST_EVENT,
        ",\n{\"ph\":\"X\",\"pid\":%d,\"tid\":%d,\"ts\":%" PRId64 ".%03d,\"dur\":%" PRId64
        ".%03d,\"cat\":\"%s\",\"name\":\"%s\"%s%s%s}",
        trace->process, trace->fd, activity->began / 1000, (int)(activity->began % 1000),
        duration / 1000, (int)(duration % 1000), activity->function ? "callback" : "loop",
        activity->name, activity->function ? ",\"args\":{\"function\":\"" : "",
        activity->function ? name_of(trace, activity->function) : "",
        activity->function ? "\"}" : "");
}
