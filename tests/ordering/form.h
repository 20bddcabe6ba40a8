/* A parsed scenario: atoms, and lists of forms. */
#ifndef TESTS_FORM_H
#define TESTS_FORM_H

#include <stddef.h>

struct form {
    const char *atom;   /* NULL for a list */
    struct form *first; /* of a list */
    struct form *next;
};

/* The statements of a file, which last until free_kept(). */
struct form *parse_file(const char *path);

/* Zeroed memory that lasts until free_kept(). */
void *keep(size_t size);
void free_kept(void);

/* Prints both parts, and exits with status 2. */
_Noreturn void die(const char *what, const char *why);

#endif
