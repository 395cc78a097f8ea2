#pragma once

#include <sys/types.h>

#include "gateway/client/api.h"
#include "protocol/base/string_list.h"

/* The gateway that a command talks to: one that is running, or one that it starts for itself. */

struct server_options {
    const char *url;
    const char *token_file;
    const char *ca_file;
};

#define SERVER_DEFAULT_URL "http://127.0.0.1:9888"
#define SERVER_URL_HELP "The server ($CELLBLOCK_URL, or " SERVER_DEFAULT_URL ")"
#define SERVER_TOKEN_HELP                                                                \
    "The token comes from $CELLBLOCK_TOKEN or, for a server on this machine, from the\n" \
    "file ~/.local/state/cellblock/token."

/* clang-format off */
#define SERVER_FLAGS(options, url_help)                                                           \
    {"url", 0, "URL", url_help, .value = &(options).url},                                         \
    {"token-file", 0, "FILE", "Read the server's token from here, not $CELLBLOCK_TOKEN",          \
     .value = &(options).token_file},                                                             \
    {"ca-file", 0, "FILE", "Trust this PEM certificate for HTTPS", .value = &(options).ca_file}
/* clang-format on */

/* Starts as {0}. Close it afterwards, whatever the result. */
struct server {
    struct api *api;
    struct address address;

    /* For one that the command started. The descriptors are valid while `pid` is set. */
    pid_t pid;
    int lifeline_fd;
    int directory_fd;
};

/* --url, or else CELLBLOCK_URL, or else NULL. */
const char *server_url(const struct server_options *options);

/* Chooses that one, or the default local server. It sends nothing yet. */
bool server_choose(struct server *server, const struct server_options *options, struct error *err);

/* Starts a private gateway. `argv` is its whole command line. */
bool server_start(struct server *server, const struct string_list *argv, struct error *err);

/* Waits until a private gateway has gone, with all that it made. */
void server_close(struct server *server);
#define AUTO_SERVER CLEANUP(server_close)
