#include "sessions/sandbox/limits/counter.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "protocol/base/fd.h"

bool counters_read(struct counters *counters, int directory, const char *path)
{
    AUTO_CLOSE int fd = openat(directory, path, O_RDONLY | O_CLOEXEC);
    ssize_t len = fd < 0 ? -1 : read(fd, counters->text, sizeof(counters->text) - 1);

    counters->text[len > 0 ? len : 0] = '\0';
    return len >= 0;
}

int64_t counters_get(const struct counters *counters, const char *label)
{
    size_t len = strlen(label);

    for (const char *line = counters->text; *line; line += *line == '\n') {
        if (strncmp(line, label, len) == 0)
            return strtoll(line + len, NULL, 10);
        line = strchrnul(line, '\n');
    }
    return 0;
}
