#include "protocol/base/shell_word.h"

#include <string.h>

#include "protocol/base/alloc.h"
#include "protocol/base/string_list.h"

char *shell_word(const char *text)
{
    static const char harmless[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
                                   "0123456789%+,-./:=@_";
    AUTO_STRINGS struct string_list word = {0};

    if (text[0] && text[strspn(text, harmless)] == '\0')
        return alloc_string(text);
    string_list_add(&word, text);
    string_list_substitute(&word, "'", "'\\''");
    return alloc_format("'%s'", word.items[0]);
}
