/* Random calls against the faulty backend, with the input making every choice. */
#include "fuzz.h"
#include "tests/faults/driver.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    choose_from_bytes(data, size);
    drive((struct filters){0});
    return 0;
}
