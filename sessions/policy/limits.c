#include "sessions/policy/limits.h"

#include <stddef.h>
#include <stdlib.h>

#include "protocol/base/alloc.h"
#include "protocol/base/json_field.h"

struct field {
    const char *key;
    size_t offset;
    bool whole;
    double lowest;
    double highest;
};

#define FIELD(name, ...)                                  \
    {                                                     \
#name, offsetof(struct limits, name), __VA_ARGS__ \
    }

static const struct field fields[] = {
    FIELD(memory_mb, true, 16, 1 << 26),
    FIELD(cpus, false, 0.01, 4096),
    FIELD(pids, true, 8, 1 << 22),
    FIELD(disk_mb, true, 1, 1 << 30),
    FIELD(timeout_s, false, 0.001, 30 * 86400),
    FIELD(output_bytes, true, 1, 1e12),
    FIELD(message_bytes, true, 65536, 1 << 30),
    FIELD(idle_s, false, 0.1, 3650 * 86400),
};

static double get(const struct limits *limits, const struct field *field)
{
    const void *member = (const char *)limits + field->offset;

    return field->whole ? (double)*(const int64_t *)member : *(const double *)member;
}

static void set(struct limits *limits, const struct field *field, double value)
{
    void *member = (char *)limits + field->offset;

    if (field->whole)
        *(int64_t *)member = (int64_t)value;
    else
        *(double *)member = value;
}

bool limits_read(struct limits *limits, json_t *json, struct error *err)
{
    const char *keys[ARRAY_LEN(fields) + 1] = {NULL};

    for (size_t i = 0; i < ARRAY_LEN(fields); i++) {
        const struct field *field = &fields[i];
        double value = get(limits, field);

        keys[i] = field->key;
        if (!json_field_number(json, field->key, field->lowest, field->highest, &value, err))
            return false;
        set(limits, field, value);
        if (get(limits, field) != value)
            return error_set(err, ERROR_INVALID, "\"%s\" must be a whole number", field->key);
    }
    return json_field_only(json, keys, err);
}

json_t *limits_to_json(const struct limits *limits)
{
    json_t *json = json_object();

    for (size_t i = 0; i < ARRAY_LEN(fields); i++) {
        double value = get(limits, &fields[i]);
        json_int_t whole = (json_int_t)value;

        json_object_set_new(json, fields[i].key,
                            (double)whole == value ? json_integer(whole) : json_real(value));
    }
    return json;
}

bool limits_check(const struct limits *limits, const struct limits *ceilings, struct error *err)
{
    for (const struct field *field = fields; field < fields + ARRAY_LEN(fields); field++) {
        if (get(limits, field) > get(ceilings, field)) {
            return error_set(err, ERROR_INVALID, "\"%s\" is %.15g, above the ceiling of %.15g",
                             field->key, get(limits, field), get(ceilings, field));
        }
    }
    return true;
}

void limits_copy_named(struct limits *limits, const struct limits *source, const json_t *json)
{
    for (const struct field *field = fields; field < fields + ARRAY_LEN(fields); field++) {
        if (json_is_number(json_object_get(json, field->key)))
            set(limits, field, get(source, field));
    }
}

static void add_wish(json_t *wish, const char *word)
{
    const char *equals = strchrnul(word, '=');
    const char *value = equals + (*equals == '=');
    AUTO_FREE char *name = alloc_substring(word, (size_t)(equals - word));
    AUTO_JSON json_t *key = json_lossy_string(name);
    char *end;
    double number = strtod(value, &end);

    json_object_set_new(wish, json_string_value(key),
                        (end > value && !*end ? json_real(number) : NULL)
                            ?: json_lossy_string(value));
}

json_t *limits_wish_of_words(const struct string_list *words)
{
    AUTO_STRINGS struct string_list pieces = {0};
    json_t *wish = json_object();

    for (size_t i = 0; i < words->count; i++)
        string_list_split(&pieces, words->items[i], ',');
    for (size_t i = 0; i < pieces.count; i++)
        add_wish(wish, pieces.items[i] + strspn(pieces.items[i], " "));
    return wish;
}

json_t *limits_wish_of(const struct string_list *env)
{
    AUTO_STRINGS struct string_list words = {0};

    string_list_split(&words, string_list_variable(env, "KERNEL_LIMITS"), ' ');
    return words.count > 0 ? limits_wish_of_words(&words) : NULL;
}
