#include "gateway/server/token.h"

#include <errno.h>
#include <sodium.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "protocol/base/alloc.h"
#include "protocol/base/file.h"

enum {
    RANDOM_BYTES = 24,
    MAX_TOKEN_BYTES = 1024
};

static bool create(const char *path, struct error *err)
{
    unsigned char random[RANDOM_BYTES];
    char hex[2 * RANDOM_BYTES + 1];

    randombytes_buf(random, sizeof(random));
    sodium_bin2hex(hex, sizeof(hex), random, sizeof(random));

    AUTO_FREE char *line = alloc_format("%s\n", hex);
    return file_replace(path, bytes_of(line), 0600, err);
}

static bool is_private(const char *path, struct error *err)
{
    struct stat info = {0};

    if (stat(path, &info) < 0)
        return error_errno(err, "%s", path);
    if (info.st_mode & (S_IRWXG | S_IRWXO))
        return error_set(err, ERROR_INVALID, "others can read %s: chmod it to 600", path);
    return true;
}

static char *load(const char *path, struct error *err)
{
    AUTO_BUFFER struct buffer text = {0};

    if (!is_private(path, err) || !file_read(path, MAX_TOKEN_BYTES, &text, err))
        return NULL;
    return alloc_substring(text.data, strcspn(buffer_bytes(&text).data, "\r\n"));
}

static bool is_usable(const char *text)
{
    for (const char *letter = text; *letter; letter++) {
        if (*letter <= ' ' || *letter > '~')
            return false;
    }
    return text[0] != '\0' && strlen(text) <= MAX_TOKEN_BYTES;
}

bool token_obtain(struct token *token, const char *configured, const char *state_dir,
                  struct error *err)
{
    const char *variable = getenv("CELLBLOCK_TOKEN");

    token->text = alloc_string(variable && variable[0] ? variable : configured);
    return token->text ? token_complete(token, err)
                       : token_from_state(token, state_dir, "token", err);
}

bool token_from_state(struct token *token, const char *state_dir, const char *name,
                      struct error *err)
{
    token->file = alloc_format("%s/%s", state_dir, name);
    if (access(token->file, F_OK) < 0 && errno == ENOENT && !create(token->file, err))
        return false;
    return token_complete(token, err);
}

bool token_complete(struct token *token, struct error *err)
{
    if (!token->text)
        token->text = load(token->file, err);
    if (!token->text)
        return false;
    return is_usable(token->text) ||
           error_set(err, ERROR_INVALID,
                     "the token must be 1 to %d printable ASCII characters, without spaces",
                     MAX_TOKEN_BYTES);
}

void token_clear(struct token *token)
{
    free(token->text);
    free(token->file);
    *token = (struct token){0};
}

bool token_matches(const char *presented, const char *expected)
{
    size_t len = strlen(expected);

    return presented && strlen(presented) == len && sodium_memcmp(presented, expected, len) == 0;
}
