#include "gateway/server/config_audit.h"

#include "protocol/base/alloc.h"
#include "protocol/base/json_field.h"
#include "protocol/base/path.h"

enum {
    MAX_KEPT_FILES = 1000
};

static bool read_settings(json_t *json, struct audit_options *options, struct error *err)
{
    static const char *const keys[] = {"path", "max_bytes", "keep", "code", NULL};

    if (!json || json_is_true(json) || json_is_null(json))
        return true;
    if (!json_is_object(json))
        return error_set(err, ERROR_INVALID, "expected false or an object");
    return json_field_only(json, keys, err) &&
           json_field_string(json, "path", &options->file.path, err) &&
           json_field_integer(json, "max_bytes", 4 * KIB, INT64_MAX, &options->file.max_bytes,
                              err) &&
           json_field_integer(json, "keep", 1, MAX_KEPT_FILES, &options->file.keep, err) &&
           json_field_bool(json, "code", &options->keeps_code, err);
}

bool config_audit_read(struct config *config, const char *base, struct error *err)
{
    json_t *json = json_object_get(config->json, "audit");
    struct audit_options options = {.file = {.max_bytes = 64 * MIB, .keep = 4}};

    if (json_is_false(json))
        return true;
    if (!read_settings(json, &options, err))
        return error_wrap(err, "\"audit\"");
    config->audit_path = options.file.path ? path_resolve(base, options.file.path)
                                           : path_resolve(config->manager.state_dir, "audit.log");
    config->audit = options;
    config->audit.file.path = config->audit_path;
    string_list_add(&config->secrets, config->audit_path);
    return true;
}
