#include "sessions/kernelspec/interpreter.h"

#include <string.h>

#include "protocol/base/alloc.h"
#include "protocol/base/bytes.h"
#include "protocol/base/path.h"

size_t interpreter_skip_env(const struct string_list *words)
{
    if (strcmp(basename(words->items[0]), "env") != 0)
        return 0;
    for (size_t i = 1; i < words->count; i++) {
        const char *word = words->items[i];

        if (strcmp(word, "-u") == 0 || strcmp(word, "-C") == 0)
            i++;
        else if (word[0] != '-' && !strchr(word, '='))
            return i;
    }
    return 0;
}

char *interpreter_of_script(const char *text)
{
    if (!bytes_starts_with(bytes_of(text), "#!"))
        return NULL;

    AUTO_FREE char *line = alloc_substring(text + 2, strcspn(text + 2, "\r\n"));
    AUTO_STRINGS struct string_list words = {0};

    for (char *tab; (tab = strchr(line, '\t'));)
        *tab = ' ';
    string_list_split(&words, line, ' ');
    return words.count > 0 ? alloc_string(words.items[interpreter_skip_env(&words)]) : NULL;
}

char *interpreter_home_of_venv(const char *text)
{
    AUTO_STRINGS struct string_list lines = {0};

    string_list_split(&lines, text, '\n');
    for (size_t i = 0; i < lines.count; i++) {
        if (!bytes_starts_with(bytes_of(lines.items[i]), "home"))
            continue;

        const char *value = lines.items[i] + strlen("home");
        value += strspn(value, " =");
        if (value[0] == '/')
            return path_normalize(value);
    }
    return NULL;
}
