#include "metrics.h"

#include "text.h"

#include <inttypes.h>
#include <stdio.h>

static double seconds(rota_duration duration)
{
    return (double)duration.ns / 1e9;
}

static void describe(FILE *out, const char *name, const char *type, const char *help)
{
    fprintf(out, "# HELP rota_%s %s\n# TYPE rota_%s %s\n", name, help, name, type);
}

static void print(FILE *out, const char *name, const char *type, const char *help, double value)
{
    describe(out, name, type, help);
    fprintf(out, "rota_%s %.15g\n", name, value);
}

/* Each of Prometheus's buckets includes those below it. rota's last one has no upper bound. */
static void print_lag(FILE *out, const rota_stats *stats)
{
    describe(out, "lag_seconds", "histogram", "How long events waited for the loop.");
    uint64_t count = 0;
    for (int n = 0; n < ROTA_LAG_BUCKETS - 1; n++) {
        count += stats->lag[n];
        double bound = seconds(rota_us(INT64_C(1) << n));
        fprintf(out, "rota_lag_seconds_bucket{le=\"%.15g\"} %" PRIu64 "\n", bound, count);
    }
    count += stats->lag[ROTA_LAG_BUCKETS - 1];
    fprintf(out, "rota_lag_seconds_bucket{le=\"+Inf\"} %" PRIu64 "\n", count);
    fprintf(out, "rota_lag_seconds_count %" PRIu64 "\n", count);
    fprintf(out, "rota_lag_seconds_sum %.15g\n", seconds(stats->total_lag));
}

static void print_stats(FILE *out, const rota_stats *stats)
{
    print(out, "turns_total", "counter", "Turns of the loop.", (double)stats->turns);
    print(out, "system_calls_total", "counter", "System calls made to wait and for streams.",
          (double)stats->system_calls);
    print(out, "received_bytes_total", "counter", "Bytes that streams have received.",
          (double)stats->bytes_received);
    print(out, "sent_bytes_total", "counter", "Bytes that streams have sent.",
          (double)stats->bytes_sent);
    print(out, "busy_seconds_total", "counter", "Time for which the loop was not idle.",
          seconds(stats->uptime) - seconds(stats->idle));
    print(out, "outstanding", "gauge", "Jobs, file operations and look-ups under way.",
          (double)stats->outstanding);
    print(out, "input_bytes", "gauge", "Bytes received and not yet consumed.",
          (double)stats->input_bytes);
    print(out, "output_bytes", "gauge", "Bytes written and not yet sent.",
          (double)stats->output_bytes);
    describe(out, "objects", "gauge", "Live objects of each kind.");
    for (size_t i = 0; i < stats->kind_count; i++)
        fprintf(out, "rota_objects{kind=\"%s\"} %zu\n", stats->kinds[i].name,
                stats->kinds[i].count);
    print_lag(out, stats);
}

rota_value metrics_report(rota_loop *loop)
{
    rota_stats stats;
    int error = rota_loop_stats(loop, &stats);
    if (error)
        return rota_result(error);
    char *text = NULL;
    size_t size;
    FILE *out = open_memstream(&text, &size);
    if (out) {
        print_stats(out, &stats);
        fclose(out);
    }
    return own_text(text);
}
