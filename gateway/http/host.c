#include "gateway/http/host.h"

#include <arpa/inet.h>
#include <string.h>
#include <strings.h>

bool http_host_is_loopback(const char *name)
{
    struct in_addr address;

    if (inet_pton(AF_INET, name, &address) == 1)
        return ntohl(address.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
    return strcasecmp(name, "localhost") == 0 || strcmp(name, "[::1]") == 0;
}
