#pragma once

#include "gateway/client/api.h"

/* Passes standard input to a command on the server, from a thread. */
struct shell_input;

/* `path` is the command's. With `is_terminal`, ours is raw meanwhile, and the command's is kept at
 * the same size. If input is lost, or the user asks to leave, this process gets SIGTERM. */
struct shell_input *shell_input_start(const struct api *api, const char *path, bool is_terminal,
                                      struct error *err);

/* Frees it. Fails if input was lost. */
bool shell_input_stop(struct shell_input *input, struct error *err);

/* {"rows", "columns"} of the terminal on standard input. */
json_t *shell_input_window(void);
