#include "protocol/base/uuid.h"

#include <sodium.h>
#include <string.h>

static const char shape[] = "xxxxxxxx-xxxx-4xxx-yxxx-xxxxxxxxxxxx";
static const char digits[] = "0123456789abcdef";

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
