/* The one source of every decision that the driver and the faulty backend make. */
#ifndef TESTS_FAULTS_CHOICES_H
#define TESTS_FAULTS_CHOICES_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

void choose_from_seed(uint64_t seed);
/* Borrows the bytes. Once they are used up every choice is 0, which is always the mildest. */
void choose_from_bytes(const uint8_t *bytes, size_t size);

/* From 0 to count - 1. */
size_t choose(size_t count);
bool one_in(size_t count);
/* From 1 to `most`, with each magnitude about as likely as another. */
size_t choose_size(size_t most);

/* Whether anything may break a connection. If not, every stream must end cleanly. */
extern bool rough;

/* Prints the seed, if there is one, and aborts. */
_Noreturn void violated(const char *file, int line, const char *invariant);
#define EXPECT(invariant) ((invariant) ? (void)0 : violated(__FILE__, __LINE__, #invariant))

#endif
