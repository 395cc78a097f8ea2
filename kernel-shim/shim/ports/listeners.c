#include "kernel-shim/shim/ports/listeners.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "protocol/base/buffer.h"

enum {
    PAGE_BYTES = 4096,
    MAX_TABLE_BYTES = 200 * LISTENERS_MAX, /* a row is shorter than that */
    WORD_DIGITS = 8,
};

struct listeners listeners_open(void)
{
    return (struct listeners){{open("/proc/self/net/tcp", O_RDONLY | O_CLOEXEC),
                               open("/proc/self/net/tcp6", O_RDONLY | O_CLOEXEC)}};
}

/* `digits` has each 32 bits of an address as a number in the host's order. */
static bool is_reachable(const char *digits)
{
    size_t count = strlen(digits) / WORD_DIGITS;
    struct in6_addr address = {0};

    for (size_t i = 0; i < count; i++) {
        char word[WORD_DIGITS + 1] = {0};

        memcpy(word, digits + i * WORD_DIGITS, WORD_DIGITS);
        address.s6_addr32[ARRAY_LEN(address.s6_addr32) - count + i] =
            (uint32_t)strtoul(word, NULL, 16);
    }
    if (count == 1 || IN6_IS_ADDR_V4MAPPED(&address))
        return address.s6_addr32[3] == INADDR_ANY || address.s6_addr32[3] == htonl(INADDR_LOOPBACK);
    return IN6_IS_ADDR_UNSPECIFIED(&address) || IN6_IS_ADDR_LOOPBACK(&address);
}

/* Returns whether to read on. Listening sockets come first, and the rest may be very many. */
static bool read_row(const char *row, uint16_t *ports, size_t *count)
{
    char address[4 * WORD_DIGITS + 1];
    char port[5];
    char state[3];

    if (sscanf(row, " %*[0-9]: %32[0-9A-F]:%4[0-9A-F] %*s %2s", address, port, state) != 3)
        return true; /* the heading */
    if (strtoul(state, NULL, 16) != TCP_LISTEN || *count == LISTENERS_MAX)
        return false;
    if (is_reachable(address))
        ports[(*count)++] = (uint16_t)strtoul(port, NULL, 16);
    return true;
}

static void read_table(int table, uint16_t *ports, size_t *count)
{
    AUTO_BUFFER struct buffer text = {0};
    char page[PAGE_BYTES];
    ssize_t len;

    for (off_t at = 0; at < MAX_TABLE_BYTES && (len = pread(table, page, sizeof(page), at)) > 0;
         at += len) {
        buffer_append(&text, (struct bytes){page, (size_t)len});
        for (char *end; (end = strchr(text.data, '\n'));) {
            *end = '\0';
            if (!read_row(text.data, ports, count))
                return;
            buffer_drop(&text, (size_t)(end - text.data) + 1);
        }
    }
}

static int compare_ports(const void *first, const void *second)
{
    return *(const uint16_t *)first - *(const uint16_t *)second;
}

size_t listeners_read(const struct listeners *listeners, uint16_t ports[LISTENERS_MAX])
{
    size_t count = 0;
    size_t kept = 0;

    for (size_t i = 0; i < ARRAY_LEN(listeners->tables); i++)
        read_table(listeners->tables[i], ports, &count);
    qsort(ports, count, sizeof(*ports), compare_ports);
    for (size_t i = 0; i < count; i++) {
        if (kept == 0 || ports[i] != ports[kept - 1])
            ports[kept++] = ports[i];
    }
    return kept;
}
