/* Choosing a backend at run time. */
#include "backends/backend.h"
#include "os/system.h"

#include <stdio.h>
#include <strings.h>

const char *rota_backend_name(size_t index)
{
    const struct backend_row *row = rota__backends;
    while (row->name && index-- > 0)
        row++;
    return row->name;
}

int rota__backend_open(const char *name, struct memory *memory, struct backend **backend,
                       struct fallback_reason *reason)
{
    if (!name)
        name = rota__getenv("ROTA_BACKEND");
    if (name && (!*name || strcasecmp(name, "auto") == 0))
        name = NULL;

    int error = -ROTA_EBACKEND;
    for (const struct backend_row *row = rota__backends; row->name; row++) {
        if (name && strcasecmp(name, row->name) != 0)
            continue;
        const char *step = "allocation";
        error = row->calls->open(row->variant, memory, backend, &step);
        if (!error) {
            (*backend)->calls = row->calls;
            (*backend)->name = row->name;
            break;
        }
        if (!reason->text[0])
            snprintf(reason->text, sizeof reason->text, "%s: %s failed: %s", row->name, step,
                     rota_strerror(error));
    }
    return error;
}
