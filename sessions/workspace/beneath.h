#pragma once

#include <stdbool.h>

/* As openat, but close-on-exec, following no link and never leaving the directory or its mount.
 * "" names the directory itself. Returns -1 and sets errno on failure. */
int beneath_open(int directory_fd, const char *path, int flags);

/* The same, but it may enter what is mounted beneath the directory. */
int beneath_open_across(int directory_fd, const char *path, int flags);

/* Opens an absolute path that held no link when it was configured, and fails if it does now. */
int beneath_open_real(const char *path, int flags);

/* Whether that failure says that nothing of the kind is there, and not that it is out of reach. */
bool beneath_was_absent(int errnum);

/* What a link says, which the caller frees; NULL if `name` is no link. */
char *beneath_read_link(int directory_fd, const char *name);

/* The name under which this process can reach what a descriptor refers to. */
struct fd_name {
    char text[32];
};

struct fd_name beneath_name_of(int fd);

/* `directory` may be "". The caller frees the result. */
char *beneath_join(const char *directory, const char *name);
