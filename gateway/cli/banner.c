#include "gateway/cli/banner.h"

#include <stdio.h>
#include <stdlib.h>

#include "gateway/cli/cli.h"
#include "host/layout.h"
#include "protocol/base/alloc.h"
#include "protocol/base/shell_word.h"

/* `lab` finds $CELLBLOCK_TOKEN by itself. */
static char *token_flag(const struct config *config, const struct token *token)
{
    const char *variable = getenv("CELLBLOCK_TOKEN");
    AUTO_FREE char *file = token->file ? shell_word(token->file) : NULL;

    if (config->access.allow_anonymous || (!file && variable && variable[0]))
        return alloc_string("");
    return alloc_format(" --token-file %s", file ?: "FILE_WITH_YOUR_TOKEN");
}

static char *own_name(void)
{
    AUTO_FREE char *program = layout_program();
    AUTO_FREE char *found = layout_find_on_path("cellblock");
    AUTO_FREE char *real = found ? realpath(found, NULL) : NULL;

    return !program || (real && strcmp(real, program) == 0) ? alloc_string("cellblock")
                                                            : shell_word(program);
}

/* A wildcard is an address to listen on, not one to connect to. */
static char *reachable_url(const char *scheme, const char *address, const char *base_url)
{
    bool is_wildcard = bytes_starts_with(bytes_of(address), "0.0.0.0:") ||
                       bytes_starts_with(bytes_of(address), "[::]:");

    return alloc_format("%s://%s%s%s", scheme, is_wildcard ? "localhost" : "",
                        is_wildcard ? strrchr(address, ':') : address, base_url);
}

void banner_print(const struct config *config, const char *address, const char *base_url,
                  const struct token *token, struct console *console)
{
    const char *scheme = config->http.tls_cert ? "https" : "http";

    if (bytes_starts_with(bytes_of(address), "unix:")) {
        printf("cellblock is listening on %s\n", address);
        fflush(stdout);
        return;
    }

    AUTO_FREE char *url = reachable_url(scheme, address, base_url);
    AUTO_FREE char *quoted_url = shell_word(url);
    AUTO_FREE char *program = own_name();
    AUTO_FREE char *flag = token_flag(config, token);

    printf("cellblock is listening on %s://%s%s\n\n", scheme, address, base_url);
    console_print_link(console, url);
    printf("To use it from JupyterLab, run this in another terminal:\n\n  ");
    printf("%s lab --url %s%s\n\n", program, quoted_url, flag);
    fflush(stdout);
}
