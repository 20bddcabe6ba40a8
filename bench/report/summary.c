/* What a report says of the whole run's conditions. */
#include "bench/report/report.h"

#include <string.h>

static struct line machine_text(const char *role, const struct machine *machine)
{
    return line_of("%s%s, %s, %d core%s%s; an empty system call takes %.0f ns", role,
                   machine->kernel.text, machine->cpu.text, machine->cores,
                   machine->cores == 1 ? "" : "s", machine->unpinned ? ", with no pinning" : "",
                   machine->syscall_ns);
}

struct setup session_setup(const struct session *session)
{
    const struct remote *remote = &session->remote;
    if (!*remote->address.text)
        return (struct setup){1, {machine_text("", &session->machine)}};
    struct line round_trip = quantity_rounded((double)remote->round_trip_ns, UNIT_NANOSECONDS);
    return (struct setup){3,
                          {machine_text("Server: ", &session->machine),
                           machine_text("Client: ", &remote->client),
                           line_of("Across a network to %s; a round trip takes %s",
                                   remote->address.text, round_trip.text)}};
}

struct line session_versions(const struct session *session)
{
    struct line line = {""};
    for (size_t i = 0; i < session->contender_count; i++) {
        const char *version = session->contenders[i].version.text;
        if (!strstr(line.text, version))
            line_append(&line, ", ", version);
    }
    return line;
}

struct line contender_absence(const struct contender *contender)
{
    return line_of("%s is unavailable: %s", contender->name.text, contender->unavailable.text);
}

struct line session_method(const struct session *session)
{
    struct line duration = quantity_rounded((double)session->duration_ns, UNIT_NANOSECONDS);
    if (session->rounds < 2)
        return line_of("One round of %s, so the noise is unknown; above 1x is better",
                       duration.text);
    return line_of("Medians of %zu shuffled rounds of %s; ± is their spread; above 1x is better",
                   session->rounds, duration.text);
}

struct line session_uncounted(const struct session *session)
{
    return line_of("System calls were not counted: %s.", session->syscalls_unavailable.text);
}
