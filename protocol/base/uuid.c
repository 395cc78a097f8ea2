#include "protocol/base/uuid.h"

#include <sodium.h>
#include <stdio.h>
#include <string.h>

static const char shape[] = "xxxxxxxx-xxxx-4xxx-yxxx-xxxxxxxxxxxx";
static const char digits[] = "0123456789abcdef";

/* For the whole process, like the log's level, so that no id can be made without it. */
static char first_group[9];

void uuid_set_tag(uint32_t tag)
{
    snprintf(first_group, sizeof(first_group), "%08x", tag);
}

struct uuid uuid_new(void)
{
    unsigned char random[sizeof(shape)];
    struct uuid uuid;

    randombytes_buf(random, sizeof(random));
    memcpy(uuid.text, shape, sizeof(shape));
    for (size_t i = 0; shape[i]; i++) {
        if (shape[i] == 'x')
            uuid.text[i] = digits[random[i] % 16];
        else if (shape[i] == 'y')
            uuid.text[i] = digits[8 + random[i] % 4];
    }
    memcpy(uuid.text, first_group, strlen(first_group));
    return uuid;
}

struct uuid uuid_of(const char *text)
{
    struct uuid uuid = {""};

    snprintf(uuid.text, sizeof(uuid.text), "%s", text);
    return uuid;
}

bool uuid_is_valid(const char *text)
{
    if (strlen(text) != strlen(shape))
        return false;
    for (size_t i = 0; shape[i]; i++) {
        if (shape[i] == '-' ? text[i] != '-' : !strchr(digits, text[i]))
            return false;
    }
    return true;
}
