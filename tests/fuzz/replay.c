/* In place of libFuzzer: runs a target on each file that is named, and on every prefix of it. */
#include "fuzz.h"

#include <stdio.h>

int main(int argc, char **argv)
{
    static uint8_t input[64 * 1024];
    for (int i = 1; i < argc; i++) {
        FILE *file = fopen(argv[i], "rb");
        if (!file) {
            perror(argv[i]);
            return EXIT_FAILURE;
        }
        size_t size = fread(input, 1, sizeof input, file);
        fclose(file);
        for (size_t prefix = 0; prefix <= size; prefix++)
            LLVMFuzzerTestOneInput(input, prefix);
    }
    return argc > 1 ? EXIT_SUCCESS : EXIT_FAILURE;
}
