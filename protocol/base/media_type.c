#include "protocol/base/media_type.h"

#include <string.h>

#include "protocol/base/macros.h"

static const struct {
    const char *extension;
    const char *type;
} types[] = {
    {".css", "text/css"},      {".gif", "image/gif"},      {".jpeg", "image/jpeg"},
    {".jpg", "image/jpeg"},    {".js", "text/javascript"}, {".png", "image/png"},
    {".svg", "image/svg+xml"},
};

const char *media_type_of(const char *file_name)
{
    const char *extension = strrchr(file_name, '.');

    for (size_t i = 0; extension && i < ARRAY_LEN(types); i++) {
        if (strcasecmp(extension, types[i].extension) == 0)
            return types[i].type;
    }
    return "application/octet-stream";
}
