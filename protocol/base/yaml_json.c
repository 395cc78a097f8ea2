#include "protocol/base/yaml_json.h"

#include <yaml.h>

#include "protocol/base/alloc.h"
#include "protocol/base/json_field.h"

enum {
    MAX_DEPTH = 32
};

struct reader {
    json_t *top;
    json_t *open[MAX_DEPTH]; /* borrowed from `top` */
    size_t depth;
    json_t *key; /* that waits for its value */
};

static json_t *read_scalar(const yaml_event_t *event)
{
    const char *text = (const char *)event->data.scalar.value;

    if (event->data.scalar.style == YAML_PLAIN_SCALAR_STYLE &&
        (!text[0] || strcmp(text, "~") == 0 || strcmp(text, "null") == 0))
        return json_null();
    return json_lossy_string(text);
}

/* Takes over `value`. Returns what is wrong, or NULL. */
static const char *add(struct reader *reader, json_t *value)
{
    AUTO_JSON json_t *owned = value;
    AUTO_JSON json_t *key = TAKE(reader->key);
    json_t *parent = reader->depth > 0 ? reader->open[reader->depth - 1] : NULL;

    if (!parent)
        reader->top = json_incref(value);
    else if (json_is_array(parent))
        json_array_append(parent, value);
    else if (!key && !json_is_string(value))
        return "a key is not a string";
    else if (!key)
        reader->key = json_incref(value);
    else if (json_object_set(parent, json_string_value(key), value) < 0)
        return "a key cannot be kept";
    if (!json_is_object(value) && !json_is_array(value))
        return NULL;
    if (reader->depth == MAX_DEPTH)
        return "it nests too deeply";
    reader->open[reader->depth++] = value;
    return NULL;
}

static const char *take(struct reader *reader, const yaml_event_t *event)
{
    switch (event->type) {
    case YAML_SCALAR_EVENT:
        return add(reader, read_scalar(event));
    case YAML_MAPPING_START_EVENT:
        return add(reader, json_object());
    case YAML_SEQUENCE_START_EVENT:
        return add(reader, json_array());
    case YAML_MAPPING_END_EVENT:
    case YAML_SEQUENCE_END_EVENT:
        reader->depth--;
        return NULL;
    case YAML_ALIAS_EVENT:
        return "aliases are not supported";
    default:
        return NULL;
    }
}

static bool read_document(yaml_parser_t *parser, struct reader *reader, struct error *err)
{
    for (;;) {
        CLEANUP(yaml_event_delete) yaml_event_t event = {0};

        if (!yaml_parser_parse(parser, &event))
            return error_set(err, ERROR_INVALID, "line %zu: %s", parser->problem_mark.line + 1,
                             parser->problem ? parser->problem : "it is not YAML");

        const char *fault = take(reader, &event);
        if (fault)
            return error_set(err, ERROR_INVALID, "line %zu: %s", event.start_mark.line + 1, fault);
        if (event.type == YAML_DOCUMENT_END_EVENT || event.type == YAML_STREAM_END_EVENT)
            return json_is_object(reader->top) ||
                   error_set(err, ERROR_INVALID, "expected a YAML mapping");
    }
}

json_t *yaml_parse_object(struct bytes text, struct error *err)
{
    CLEANUP(yaml_parser_delete) yaml_parser_t parser = {0};
    struct reader reader = {0};

    alloc_check(yaml_parser_initialize(&parser) ? &parser : NULL);
    yaml_parser_set_input_string(&parser, (const unsigned char *)(text.len ? text.data : ""),
                                 text.len);
    if (!read_document(&parser, &reader, err))
        json_decref(TAKE(reader.top));
    json_decref(reader.key);
    return reader.top;
}
