/* rota-bench's command line, one argument to a line: it is refused with one line of text, or every
 * setting is within its bounds. */
#include "bench/options.h"
#include "fuzz.h"

enum { MOST_ARGUMENTS = 64 };

static void check_line(struct line line)
{
    EXPECT(line.text[0] && memchr(line.text, '\0', sizeof line.text));
    for (const char *c = line.text; *c; c++)
        EXPECT((unsigned char)*c >= ' ');
}

static void check_sweep(enum axis axis, const struct sweep *sweep)
{
    EXPECT(sweep->count <= MAX_SWEEP);
    for (size_t i = 0; i < sweep->count; i++) {
        const struct setting *setting = &sweep->settings[i];
        EXPECT(setting->count > 0 && setting->count <= MAX_MIX);
        for (size_t j = 0; j < setting->count; j++) {
            EXPECT(setting->parts[j] >= axes[axis].least && setting->parts[j] <= axes[axis].most);
            EXPECT(setting->repeats[j] >= 1);
            EXPECT(setting->repeats[j] <= (axis == AXIS_WORK ? MAX_REPEATS : 1));
        }
        check_line(setting_phrase(axis, setting));
    }
}

static void check_options(const struct options *options)
{
    EXPECT(options->rounds <= MAX_ROUNDS && options->server_count <= MAX_SERVERS);
    EXPECT(options->command != COMMAND_COMPARE || (options->compared[0] && options->compared[1]));
    for (size_t i = 0; i < options->server_count; i++)
        EXPECT(options->servers[i][0]);
    for (enum axis axis = 0; axis < AXES; axis++)
        check_sweep(axis, &options->sweeps[axis]);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char *arguments[MOST_ARGUMENTS];
    size_t count = 0;
    for (size_t start = 0, end; start < size && count < MOST_ARGUMENTS; start = end + 1) {
        const uint8_t *newline = memchr(data + start, '\n', size - start);
        end = newline ? (size_t)(newline - data) : size;
        arguments[count++] = exact_copy(data + start, end - start, true);
    }
    struct options options;
    struct line problem = {""};
    if (options_parse(&options, count, (const char *const *)arguments, &problem))
        check_options(&options);
    else
        check_line(problem);
    while (count > 0)
        free(arguments[--count]);
    return 0;
}
