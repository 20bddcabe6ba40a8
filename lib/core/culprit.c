#include "core/culprit.h"

#include <dlfcn.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

struct function_name rota__function_name(any_fn *function)
{
    struct function_name name;
    void *address;
    memcpy(&address, &function, sizeof address);
    Dl_info info;
    if (!dladdr(address, &info) || !info.dli_fname) {
        snprintf(name.text, sizeof name.text, "%p", address);
    } else if (info.dli_sname && info.dli_saddr == address) {
        snprintf(name.text, sizeof name.text, "%s", info.dli_sname);
    } else {
        const char *slash = strrchr(info.dli_fname, '/');
        snprintf(name.text, sizeof name.text, "%.100s+0x%tx", slash ? slash + 1 : info.dli_fname,
                 (char *)address - (char *)info.dli_fbase);
    }
    return name;
}

void rota__culprit_fill(rota_culprit *culprit, const char *kind, any_fn *function,
                        const char *detail)
{
    culprit->kind = kind;
    culprit->function = function;
    struct function_name name =
        function ? rota__function_name(function) : (struct function_name){""};
    snprintf(culprit->text, sizeof culprit->text, "%.24s%s%.104s%s%.96s", kind, *detail ? " " : "",
             detail, function ? ", calling " : "", name.text);
}

void rota__listing_add(struct listing *listing, const char *kind, any_fn *function,
                       const char *format, ...)
{
    if (listing->count++ >= listing->capacity)
        return;
    char detail[128];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(detail, sizeof detail, format, arguments);
    va_end(arguments);
    rota__culprit_fill(&listing->entries[listing->count - 1], kind, function, detail);
}

void rota__listing_add_queue(struct listing *listing, const char *kind, const struct queue *queue)
{
    for (uint64_t position = queue->head; position != queue->tail; position++) {
        rota_fn *fn = queue_at(queue, position)->fn;
        if (fn)
            rota__listing_add(listing, kind, (any_fn *)fn, "in the queue");
    }
}
