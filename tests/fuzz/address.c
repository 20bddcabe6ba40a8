/* Text is refused with a clear error, or gives an address that survives being formatted. */
#include "fuzz.h"

#include <rota.h>

#include <errno.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char *text = exact_copy(data, size, true);
    rota_address address;
    rota_address again;
    int error = rota_address_parse(text, &address);
    free(text);
    EXPECT(error == 0 || error == -ROTA_EADDRESS || error == -ENAMETOOLONG);
    if (error)
        return 0;
    EXPECT(address.length <= sizeof address.storage);
    EXPECT(rota_address_parse(rota_address_format(&address).text, &again) == 0);
    EXPECT(again.length == address.length);
    EXPECT(memcmp(&again.storage, &address.storage, address.length) == 0);
    return 0;
}
