#pragma once

/* `text` as one word for a POSIX shell. The caller frees it. */
char *shell_word(const char *text);
