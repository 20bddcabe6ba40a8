/* Files for a test to work on, and callbacks that record what became of a request. */
#ifndef TESTS_FILES_H
#define TESTS_FILES_H

#include "harness.h"

/* Changes to a new, empty directory, which is removed when the test's process exits. */
void enter_scratch_directory(void);

/* Creates or replaces the file's contents. */
void put_bytes(const char *path, const void *data, size_t size);
void put_text(const char *path, const char *text);
/* The start of the file, until the next call. */
const char *text_of(const char *path);

/* Bytes in which any shift or gap shows, the same at every call. There are PATTERN_SIZE. */
enum { PATTERN_SIZE = 3 * 1024 * 1024 + 17 };
const char *pattern_bytes(void);
/* Creates a file of the first `size` of them, and returns a descriptor that reads and writes it. */
int open_pattern(const char *path, size_t size);
/* Asks the kernel to drop the file from its cache, so that reading it has to wait. */
void evict(int fd);

struct outcome {
    int calls;
    int status;
    size_t size;
    bool is_pattern; /* the data is the pattern, from `offset` on */
    size_t offset;
    char text[64]; /* the start of the data, or the names with a letter for each type */
    rota_file_info info;
};

/* Each takes a struct outcome. */
rota_status_fn record_status;
rota_file_data_fn record_data;
rota_file_info_fn record_info;
rota_file_list_fn record_list;

/* Asserts that a request `started`, runs the loop until it has ended, and returns its status. */
int status_after(int started, struct outcome *outcome);

#endif
