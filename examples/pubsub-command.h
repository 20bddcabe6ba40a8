/* Finds one command of Redis's protocol where it lies, with no copy and no allocation. */
#ifndef EXAMPLES_PUBSUB_COMMAND_H
#define EXAMPLES_PUBSUB_COMMAND_H

#include <stdbool.h>
#include <stddef.h>

enum { MAX_WORDS = 129, MAX_COMMAND_BYTES = 1 << 20 };

struct word {
    const char *bytes;
    size_t size;
};

struct command {
    size_t size; /* of all its bytes */
    size_t count;
    struct word words[MAX_WORDS];
};

enum parsed { COMPLETE, INCOMPLETE, MALFORMED };

/* Reads the command at the start of `data`, into which its words then point. */
enum parsed parse_command(const char *data, size_t size, struct command *command);
/* Whether its first word is `name`, in any case. */
bool command_is(const struct command *command, const char *name);

#endif
