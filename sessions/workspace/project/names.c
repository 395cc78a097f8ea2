#include "sessions/workspace/project/names.h"

#include <strings.h>

#include "protocol/base/buffer.h"

/* U+200C to U+200F, U+202A to U+202E, U+206A to U+206F and U+FEFF, which HFS+ passes over. */
static bool starts_with_ignored(const unsigned char *text)
{
    if (text[0] == 0xe2 && text[1] == 0x80)
        return (text[2] >= 0x8c && text[2] <= 0x8f) || (text[2] >= 0xaa && text[2] <= 0xae);
    if (text[0] == 0xe2 && text[1] == 0x81)
        return text[2] >= 0xaa && text[2] <= 0xaf;
    return text[0] == 0xef && text[1] == 0xbb && text[2] == 0xbf;
}

/* Windows drops dots and spaces from the end of a name, and a colon begins a stream's. */
static bool spells(const char *text, const char *word)
{
    if (strncasecmp(text, word, strlen(word)) != 0)
        return false;
    text += strlen(word);
    text += strspn(text, ". ");
    return *text == '\0' || *text == ':' || *text == '\\';
}

bool name_is_git(const char *name)
{
    AUTO_BUFFER struct buffer seen = {0};

    while (*name) {
        if (starts_with_ignored((const unsigned char *)name))
            name += 3;
        else
            buffer_append(&seen, (struct bytes){name++, 1});
    }
    for (const char *part = seen.data; part; part = strchr(part, '\\')) {
        part += *part == '\\';
        if (spells(part, ".git") || spells(part, "git~1"))
            return true;
    }
    return false;
}

bool name_is_cache(const char *name)
{
    static const char *const caches[] = {"__pycache__", ".pytest_cache", ".mypy_cache",
                                         ".ruff_cache"};

    for (size_t i = 0; i < ARRAY_LEN(caches); i++) {
        if (strcmp(name, caches[i]) == 0)
            return true;
    }
    return false;
}
