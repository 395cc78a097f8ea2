#include "sessions/executions/function_offer.h"

#include <sys/param.h>

#include "protocol/base/alloc.h"
#include "protocol/base/json_field.h"
#include "protocol/base/members.h"
#include "sessions/kernelspec/public.h"

#define MAX_OFFER_BYTES (256 * KIB)

/* A message's headers, and the call's id. */
#define ENVELOPE_BYTES (16 * KIB)

#define LETTERS "_abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"

enum {
    MAX_FUNCTIONS = 128,
    MAX_NAME_BYTES = 128,
};

static bool is_keyword(const char *name)
{
    static const char keywords[] =
        " False None True and as assert async await break class continue def del elif else except "
        "finally for from global if import in is lambda nonlocal not or pass raise return try "
        "while with yield ";
    AUTO_FREE char *word = alloc_format(" %s ", name);

    return strstr(keywords, word) != NULL;
}

static bool check_function(const char *name, json_t *about, struct error *err)
{
    static const char *const keys[] = {"doc", "signature", NULL};
    const char *text = NULL;

    if (strspn(name, LETTERS) == 0 || name[strspn(name, LETTERS "0123456789")] != '\0' ||
        strlen(name) > MAX_NAME_BYTES) {
        return error_set(err, ERROR_INVALID,
                         "a name is up to %d letters, digits and underscores, with no digit first",
                         MAX_NAME_BYTES);
    }
    if (is_keyword(name) || bytes_starts_with(bytes_of(name), "__"))
        return error_set(err, ERROR_INVALID, "Python reserves that name");
    if (!json_is_object(about))
        return error_set(err, ERROR_INVALID, "it must be an object, such as {}");
    return json_field_only(about, keys, err) && json_field_string(about, "doc", &text, err) &&
           json_field_string(about, "signature", &text, err);
}

bool function_offer_read(json_t *offer, const char **out, struct error *err)
{
    const char *name;
    json_t *about;

    *out = NULL;
    if (json_object_size(offer) == 0)
        return true;
    json_object_foreach (offer, name, about) {
        if (!check_function(name, about, err))
            return error_wrap(err, "\"functions\": \"%.*s\"", MAX_NAME_BYTES, name);
    }

    AUTO_FREE char *text = json_to_text(offer);
    if (json_object_size(offer) > MAX_FUNCTIONS || strlen(text) > MAX_OFFER_BYTES) {
        return error_set(err, ERROR_TOO_LARGE, "\"functions\" holds at most %d, in %zu KiB",
                         MAX_FUNCTIONS, MAX_OFFER_BYTES / KIB);
    }
    *out = TAKE(text);
    return true;
}

static bool is_xeus(const struct kernelspec *spec)
{
    for (size_t i = 0; i < spec->argv.count; i++) {
        if (bytes_ends_with(bytes_of(spec->argv.items[i]), "xpython") ||
            strcmp(spec->argv.items[i], "xpython_launcher") == 0)
            return true;
    }
    return false;
}

bool function_offer_check_kernel(const struct kernel *kernel, bool is_sql, struct error *err)
{
    const struct kernelspec *spec = kernel_spec(kernel);

    return (!is_sql && catalog_speaks(spec, "python") && !is_xeus(spec)) ||
           error_set(err, ERROR_UNSUPPORTED,
                     "only Python in ipykernel can call \"functions\", and this cell is for \"%s\"",
                     is_sql ? SQL_KERNEL : spec->name);
}

int64_t function_offer_max_bytes(const struct limits *limits)
{
    return MIN(HOST_CALL_MAX_BYTES, limits->message_bytes - (int64_t)ENVELOPE_BYTES);
}

void function_offer_add_metadata(const struct execution_options *options, struct buffer *out)
{
    MEMBERS_ADD(out, MEMBER_OBJECT("cellblock_functions",
                                   MEMBER_RAW("offered", bytes_of(options->functions)),
                                   MEMBER_INT("max_bytes", options->max_call_bytes)));
}
