#pragma once

#include "protocol/base/error.h"
#include "protocol/jupyter/message.h"

/* Where a kernel listens, and the key that signs its messages. */

enum {
    PORT_HEARTBEAT = CHANNEL_COUNT,
    PORT_COUNT
};

struct connection_file {
    char transport[4];     /* "tcp" or "ipc" */
    char ip[256];          /* for ipc, the start of each socket's path */
    int ports[PORT_COUNT]; /* by channel, then the heartbeat */
    char key[256];
};

/* Consecutive TCP ports on the loopback, and a new key. */
struct connection_file connection_file_local(int first_port);

bool connection_file_parse(struct bytes text, struct connection_file *file, struct error *err);

/* The caller frees these. */
char *connection_file_format(const struct connection_file *file);
char *connection_file_endpoint(const struct connection_file *file, int port_index);
