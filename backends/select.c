/* Choosing a backend at run time. */
#include "backends/backend.h"
#include "os/system.h"

#include <stdio.h>
#include <strings.h>
#include <time.h>

enum { RETRY_PAUSE_NS = 2000000, MAX_RETRIES = 500 };

static const char own_allocation[] = "allocation";

const char *rota_backend_name(size_t index)
{
    const struct backend_row *row = rota__backends;
    while (row->name && index-- > 0)
        row++;
    return row->name;
}

/* Some kernels charge a closed ring to its user's locked-memory limit until they have torn it down,
 * some milliseconds later. Their ENOMEM is worth waiting out if no other backend will do. */
static int open_backend(const struct backend_row *row, int retries, struct memory *memory,
                        struct backend **backend, const char **step)
{
    for (;;) {
        *step = own_allocation;
        int error = row->calls->open(row->variant, memory, backend, step);
        if (error != -ENOMEM || *step == own_allocation || retries-- == 0)
            return error;
        nanosleep(&(struct timespec){.tv_nsec = RETRY_PAUSE_NS}, NULL);
    }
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
        const char *step;
        error = open_backend(row, name ? MAX_RETRIES : 0, memory, backend, &step);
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
