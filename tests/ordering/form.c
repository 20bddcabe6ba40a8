#include "form.h"

#include <ctype.h>
#include <errno.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { LONGEST_ATOM = 255 };

struct kept {
    struct kept *older;
    max_align_t bytes[];
};

static struct kept *newest;

void die(const char *what, const char *why)
{
    fprintf(stderr, "scenario: %s: %s\n", what, why);
    exit(2);
}

void *keep(size_t size)
{
    struct kept *block = calloc(1, sizeof *block + size);
    if (!block)
        die("calloc", strerror(errno));
    block->older = newest;
    newest = block;
    return block->bytes;
}

void free_kept(void)
{
    for (struct kept *older; newest; newest = older) {
        older = newest->older;
        free(newest);
    }
}

/* The first character of the next token, or EOF. */
static int skip_blanks(FILE *file)
{
    bool comment = false;
    int c;
    while ((c = getc(file)) != EOF) {
        comment = c == ';' || (comment && c != '\n');
        if (!comment && !isspace(c))
            break;
    }
    return c;
}

static const char *parse_atom(FILE *file, int c)
{
    char text[LONGEST_ATOM];
    size_t size = 0;
    for (; c != EOF && !isspace(c) && c != '(' && c != ')' && c != ';'; c = getc(file)) {
        if (size == sizeof text)
            die("syntax", "an atom is too long");
        text[size++] = (char)c;
    }
    ungetc(c, file);
    return memcpy(keep(size + 1), text, size);
}

static struct form *parse_until(FILE *file, int end)
{
    struct form *first = NULL;
    struct form **link = &first;
    for (int c; (c = skip_blanks(file)) != end; link = &(*link)->next) {
        if (c == EOF || c == ')')
            die("syntax", c == EOF ? "missing )" : "unexpected )");
        *link = keep(sizeof **link);
        if (c == '(')
            (*link)->first = parse_until(file, ')');
        else
            (*link)->atom = parse_atom(file, c);
    }
    return first;
}

struct form *parse_file(const char *path)
{
    FILE *file = fopen(path, "r");
    if (!file)
        die(path, strerror(errno));
    struct form *forms = parse_until(file, EOF);
    fclose(file);
    return forms;
}
