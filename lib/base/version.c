/* The version at run time. */
#include "rota.h"

int rota_version(void)
{
    return ROTA_VERSION;
}
