#include "host/process_level.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "protocol/base/fd.h"

#define LABEL "\nNSpid:\t"

bool process_is_nested(int proc, const char *pid)
{
    char path[32];
    char status[4096];

    snprintf(path, sizeof(path), "%.20s/status", pid);

    AUTO_CLOSE int fd = openat(proc, path, O_RDONLY | O_CLOEXEC);
    ssize_t len = fd < 0 ? 0 : read(fd, status, sizeof(status) - 1);
    status[len > 0 ? len : 0] = '\0';
    return process_status_is_nested(status);
}

bool process_status_is_nested(const char *status)
{
    /* It has a number in each namespace. Linux escapes a newline in the name. */
    const char *numbers = strstr(status, LABEL);
    return numbers && numbers[strlen(LABEL) + strcspn(numbers + strlen(LABEL), "\t\n")] == '\t';
}
