#include "protocol/base/media_type.h"

#include <string.h>

#include "protocol/base/macros.h"

static const struct {
    const char *extension;
    const char *type;
} types[] = {
    {".bmp", "image/bmp"},
    {".c", "text/x-csrc"},
    {".css", "text/css"},
    {".csv", "text/csv"},
    {".gif", "image/gif"},
    {".htm", "text/html"},
    {".html", "text/html"},
    {".ico", "image/vnd.microsoft.icon"},
    {".jpeg", "image/jpeg"},
    {".jpg", "image/jpeg"},
    {".js", "text/javascript"},
    {".json", "application/json"},
    {".md", "text/markdown"},
    {".mjs", "text/javascript"},
    {".mp3", "audio/mpeg"},
    {".mp4", "video/mp4"},
    {".ogg", "audio/ogg"},
    {".pdf", "application/pdf"},
    {".png", "image/png"},
    {".py", "text/x-python"},
    {".rst", "text/x-rst"},
    {".sh", "text/x-sh"},
    {".sql", "application/sql"},
    {".svg", "image/svg+xml"},
    {".tar", "application/x-tar"},
    {".tex", "text/x-tex"},
    {".tif", "image/tiff"},
    {".tiff", "image/tiff"},
    {".tsv", "text/tab-separated-values"},
    {".txt", "text/plain"},
    {".wasm", "application/wasm"},
    {".wav", "audio/x-wav"},
    {".webm", "video/webm"},
    {".webp", "image/webp"},
    {".xlsx", "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"},
    {".xml", "application/xml"},
    {".zip", "application/zip"},
};

const char *media_type_find(const char *file_name)
{
    const char *extension = strrchr(file_name, '.');

    for (size_t i = 0; extension && i < ARRAY_LEN(types); i++) {
        if (strcasecmp(extension, types[i].extension) == 0)
            return types[i].type;
    }
    return NULL;
}

const char *media_type_of(const char *file_name)
{
    return media_type_find(file_name) ?: "application/octet-stream";
}
