#include "protocol/jupyter/connection_file.h"

#include "protocol/base/alloc.h"
#include "protocol/base/json_field.h"
#include "protocol/base/uuid.h"

#define SCHEME "hmac-sha256"

static const char *const port_keys[PORT_COUNT] = {"shell_port", "control_port", "stdin_port",
                                                  "iopub_port", "hb_port"};

struct connection_file connection_file_local(int first_port)
{
    struct connection_file file = {.transport = "tcp", .ip = "127.0.0.1"};
    struct uuid key = uuid_new();

    for (int i = 0; i < PORT_COUNT; i++)
        file.ports[i] = first_port + i;
    memcpy(file.key, key.text, sizeof(key.text));
    return file;
}

static bool read_text(const json_t *json, const char *key, char *field, size_t size,
                      struct error *err)
{
    const char *text = NULL;

    if (!json_field_string(json, key, &text, err))
        return false;
    if (text && strlen(text) >= size)
        return error_set(err, ERROR_INVALID, "\"%s\" is over %zu bytes", key, size - 1);
    if (text)
        memcpy(field, text, strlen(text) + 1);
    return true;
}

bool connection_file_parse(struct bytes text, struct connection_file *file, struct error *err)
{
    AUTO_JSON json_t *json = json_parse_object(text, err);
    const char *scheme = SCHEME;

    *file = (struct connection_file){.transport = "tcp", .ip = "127.0.0.1"};
    if (!json || !json_field_require(json, "key", err) ||
        !read_text(json, "key", file->key, sizeof(file->key), err) ||
        !read_text(json, "ip", file->ip, sizeof(file->ip), err) ||
        !read_text(json, "transport", file->transport, sizeof(file->transport), err) ||
        !json_field_string(json, "signature_scheme", &scheme, err))
        return false;
    if (strcmp(file->transport, "tcp") != 0 && strcmp(file->transport, "ipc") != 0)
        return error_set(err, ERROR_INVALID, "\"transport\" must be \"tcp\" or \"ipc\"");
    if (strcmp(scheme, SCHEME) != 0)
        return error_set(err, ERROR_INVALID, "\"signature_scheme\" must be \"" SCHEME "\"");

    for (int i = 0; i < PORT_COUNT; i++) {
        int64_t port = 0;

        if (!json_field_require(json, port_keys[i], err) ||
            !json_field_integer(json, port_keys[i], 1, UINT16_MAX, &port, err))
            return false;
        file->ports[i] = (int)port;
    }
    return true;
}

char *connection_file_format(const struct connection_file *file)
{
    AUTO_JSON json_t *json = json_pack("{ss ss ss ss}", "transport", file->transport, "ip",
                                       file->ip, "key", file->key, "signature_scheme", SCHEME);

    for (int i = 0; i < PORT_COUNT; i++)
        json_object_set_new(json, port_keys[i], json_integer(file->ports[i]));
    return json_to_text(json);
}

char *connection_file_endpoint(const struct connection_file *file, int port_index)
{
    char separator = strcmp(file->transport, "ipc") == 0 ? '-' : ':';

    return alloc_format("%s://%s%c%d", file->transport, file->ip, separator,
                        file->ports[port_index]);
}
