#pragma once

#include <sys/types.h>

#include "protocol/base/buffer.h"
#include "protocol/base/error.h"

/* Where `run` saves its notebook. Starts as {0}. */
struct destination {
    char *name; /* for messages */
    enum {
        DESTINATION_NONE,
        DESTINATION_FILE,   /* replaced whole at each save */
        DESTINATION_INPUT,  /* the same, but it is the notebook that is being run */
        DESTINATION_STREAM, /* a pipe or a device, which takes one save */
    } kind;
    int fd;     /* the stream, or the file's directory */
    char *file; /* the file, by way of that descriptor */
    mode_t mode;
    bool is_stdout;
};

/* `output` may be "-", a directory, or NULL for NAME.out.ipynb beside `input`. Open it before code
 * runs: whatever that does to the folders, saves go where the path led now. */
bool destination_open(struct destination *destination, const char *input, const char *output,
                      struct error *err);
void destination_close(struct destination *destination);

bool destination_save(const struct destination *destination, struct bytes notebook,
                      struct error *err);
