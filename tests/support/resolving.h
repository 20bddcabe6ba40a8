/* What a name means to rota and to glibc, in a form that can be compared. */
#ifndef TESTS_RESOLVING_H
#define TESTS_RESOLVING_H

#include "harness.h"

/* In place of a family: connect, and give the peer's address. */
enum { BY_CONNECTING = -1 };

struct meaning {
    bool is_known;
    int status; /* glibc's is the nearest of rota's */
    /* The addresses in the order of their text, separated by spaces; or "no host", "no answer" or
     * another error's text. */
    char text[256];
    char first[64]; /* the best address */
};

/* Listens on every address of the test's own network, or else on 127.0.0.1, for BY_CONNECTING. */
void accept_connections(void);

/* `meaning` is filled in as `loop` runs. */
void ask_rota(const char *name, int family, struct meaning *meaning);
/* Runs `loop` until it knows, and returns the text, which lasts until the next call. */
const char *rota_says(const char *name, int family);

/* The same from getaddrinfo(3), in a child, after enter_private_etc(). Without glibc, they skip the
 * test. await_glibc() runs `loop` until every meaning is known; they last until the next question.
 */
const struct meaning *ask_glibc(const char *name, int family);
void await_glibc(void);
const char *glibc_says(const char *name, int family);

#define expect_rota(name, family, text) ck_assert_str_eq(rota_says(name, family), text)
#define expect_glibc(name, family, text) ck_assert_str_eq(glibc_says(name, family), text)
#define expect_both(name, family, text)   \
    do {                                  \
        expect_rota(name, family, text);  \
        expect_glibc(name, family, text); \
    } while (0)

#endif
