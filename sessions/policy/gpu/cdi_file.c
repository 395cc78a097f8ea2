#include "sessions/policy/gpu/cdi_file.h"

#include <glob.h>

#include "protocol/base/alloc.h"
#include "protocol/base/file.h"
#include "protocol/base/json_field.h"
#include "protocol/base/yaml_json.h"

#define MAX_FILE_BYTES (4 * MIB)
#define NVIDIA_KIND "nvidia.com/gpu"

static json_t *read_one(const char *path, struct error *err)
{
    AUTO_BUFFER struct buffer text = {0};

    if (!file_read(path, MAX_FILE_BYTES, &text, err))
        return NULL;

    AUTO_JSON json_t *spec = bytes_ends_with(bytes_of(path), ".json")
                                 ? json_parse_object(buffer_bytes(&text), err)
                                 : yaml_parse_object(buffer_bytes(&text), err);
    if (spec && json_field_require(spec, "cdiVersion", err))
        return TAKE(spec);
    error_wrap(err, "%s", path);
    return NULL;
}

/* Another vendor's file may be one that we cannot read, so a fault is only noted in `err`. */
static json_t *search(const char *folder, struct error *err)
{
    AUTO_FREE char *pattern = alloc_format("%s/*.{json,yaml}", folder);
    CLEANUP(globfree) glob_t found = {0};

    if (glob(pattern, GLOB_BRACE, NULL, &found) != 0)
        return NULL;
    for (size_t i = found.gl_pathc; i-- > 0;) {
        AUTO_JSON json_t *spec = read_one(found.gl_pathv[i], err);
        const char *kind = json_string_value(json_object_get(spec, "kind"));

        if (kind && strcmp(kind, NVIDIA_KIND) == 0)
            return TAKE(spec);
    }
    return NULL;
}

json_t *cdi_file_read(const char *path, struct error *err)
{
    if (path && !file_is_directory(path))
        return read_one(path, err);
    error_set(err, ERROR_INVALID,
              "no file in %s describes " NVIDIA_KIND
              ": write one with `nvidia-ctk cdi generate --output=%s/nvidia.yaml`",
              path ? path : "/etc/cdi or /var/run/cdi", path ? path : "/etc/cdi");
    if (path)
        return search(path, err);
    return search("/var/run/cdi", err) ?: search("/etc/cdi", err);
}
