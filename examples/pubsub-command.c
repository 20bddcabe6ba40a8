/* A command is a count of words, and then each word after its length:
 *     *2\r\n$9\r\nSUBSCRIBE\r\n$4\r\nnews\r\n */
#include "pubsub-command.h"

#include <string.h>
#include <strings.h>

/* Once `state` is no longer COMPLETE, the functions below take nothing more. */
struct input {
    const char *start, *next, *end;
    enum parsed state;
};

static const char *take(struct input *input, size_t size)
{
    if (input->state == COMPLETE && (size_t)(input->next - input->start) + size > MAX_COMMAND_BYTES)
        input->state = MALFORMED;
    if (input->state == COMPLETE && size > (size_t)(input->end - input->next))
        input->state = INCOMPLETE;
    if (input->state != COMPLETE)
        return NULL;
    input->next += size;
    return input->next - size;
}

static void expect(struct input *input, char wanted)
{
    const char *byte = take(input, 1);
    if (byte && *byte != wanted)
        input->state = MALFORMED;
}

/* Takes a line such as "$4\r\n". */
static size_t take_number(struct input *input, char mark, size_t limit)
{
    expect(input, mark);
    const char *first = input->next;
    size_t number = 0;
    for (const char *byte; (byte = take(input, 1)) && (*byte != '\r' || byte == first);) {
        bool follows_zero = byte != first && number == 0;
        number = 10 * number + (size_t)(*byte - '0');
        if (*byte < '0' || *byte > '9' || follows_zero || number > limit)
            input->state = MALFORMED;
    }
    expect(input, '\n');
    return number;
}

enum parsed parse_command(const char *data, size_t size, struct command *command)
{
    struct input input = {data, data, data + size, COMPLETE};
    command->count = take_number(&input, '*', MAX_WORDS);
    for (size_t i = 0; input.state == COMPLETE && i < command->count; i++) {
        size_t length = take_number(&input, '$', MAX_COMMAND_BYTES);
        command->words[i] = (struct word){take(&input, length), length};
        expect(&input, '\r');
        expect(&input, '\n');
    }
    command->size = (size_t)(input.next - data);
    return input.state;
}

bool command_is(const struct command *command, const char *name)
{
    const struct word *first = command->words;
    return command->count > 0 && first->size == strlen(name) &&
           strncasecmp(first->bytes, name, first->size) == 0;
}
