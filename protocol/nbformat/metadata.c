#include "protocol/nbformat/metadata.h"

#include <strings.h>

#include "protocol/base/alloc.h"
#include "protocol/base/members.h"
#include "protocol/nbformat/bundle.h"

/* What the schema says of one key. A table of rules ends with one that has no key, which applies
 * to all other keys. */
struct rule {
    const char *key;
    bool (*accepts)(struct bytes value); /* NULL: anything, unchanged */
    const char *expected;
    const struct rule *members;
    bool transient;
};

static bool is_boolean(struct bytes value)
{
    return bytes_is(value, "true") || bytes_is(value, "false");
}

static bool is_scrolling(struct bytes value)
{
    return is_boolean(value) || json_raw_says(value, "auto");
}

static bool is_string_or_object(struct bytes value)
{
    return json_raw_is_string(value) || json_raw_is_object(value);
}

static bool is_string_without(struct bytes value, char byte)
{
    AUTO_BUFFER struct buffer text = {0};

    json_raw_decode(value, &text);
    return text.len > 0 && !memchr(text.data, byte, text.len);
}

static bool is_one_line(struct bytes value)
{
    return is_string_without(value, '\n');
}

static bool is_tag_list(struct bytes value)
{
    struct json_raw_cursor tags = {.container = value};

    while (json_raw_next(&tags)) {
        if (!is_string_without(tags.value, ',') && !json_raw_says(tags.value, ""))
            return false;
    }
    return json_raw_is_array(value);
}

#define A_STRING .accepts = json_raw_is_string, .expected = "a string"
#define AN_OBJECT .accepts = json_raw_is_object, .expected = "an object"
#define A_NAME .accepts = is_one_line, .expected = "one line of text"
#define TAGS .accepts = is_tag_list, .expected = "a list of strings without commas"

static const struct rule kernelspec_rules[] = {{"name", A_STRING}, {"display_name", A_STRING}, {0}};

static const struct rule language_rules[] = {
    {"name", A_STRING},
    {"codemirror_mode", .accepts = is_string_or_object, .expected = "a string or an object"},
    {"file_extension", A_STRING},
    {"mimetype", A_STRING},
    {"pygments_lexer", A_STRING},
    {0},
};

static const struct rule notebook_rules[] = {
    {"kernelspec", AN_OBJECT, .members = kernelspec_rules},
    {"language_info", AN_OBJECT, .members = language_rules},
    {"title", A_STRING},
    {"authors", .accepts = json_raw_is_array, .expected = "a list"},
    {"orig_nbformat", .transient = true},
    {"orig_nbformat_minor", .transient = true},
    {"signature", .transient = true},
    {0},
};

static const struct rule timing_rules[] = {{NULL, A_STRING}};

static const struct rule code_rules[] = {
    {"name", A_NAME},
    {"tags", TAGS},
    {"jupyter", AN_OBJECT},
    {"trusted", .transient = true},
    {"execution", AN_OBJECT, .members = timing_rules},
    {"collapsed", .accepts = is_boolean, .expected = "true or false"},
    {"scrolled", .accepts = is_scrolling, .expected = "true, false or \"auto\""},
    {0},
};

static const struct rule markdown_rules[] = {
    {"name", A_NAME}, {"tags", TAGS}, {"jupyter", AN_OBJECT}, {"trusted", .transient = true}, {0},
};

static const struct rule raw_rules[] = {
    {"name", A_NAME},       {"tags", TAGS},
    {"jupyter", AN_OBJECT}, {"trusted", .transient = true},
    {"format", A_STRING},   {0},
};

static const struct rule *rule_for(const struct rule *rules, struct bytes key)
{
    while (rules->key && !json_raw_says(key, rules->key))
        rules++;
    return rules;
}

static void add_distinct_tags(struct bytes list, struct buffer *out)
{
    struct json_raw_cursor tags = {.container = list};
    json_auto_t *seen = alloc_check(json_object());

    buffer_add(out, "[");
    while (json_raw_next(&tags)) {
        AUTO_BUFFER struct buffer tag = {0};
        AUTO_BUFFER struct buffer key = {0}; /* quoted, because a tag may hold a NUL */

        json_raw_decode(tags.value, &tag);
        json_raw_add_string(&key, buffer_bytes(&tag));
        if (tag.len == 0 || json_object_get(seen, key.data))
            continue;
        json_object_set_new_nocheck(seen, key.data, json_true());
        members_separate(out);
        buffer_append(out, tags.value);
    }
    buffer_add(out, "]");
}

static void add_required_names(const struct rule *rules, struct bytes object, struct buffer *out)
{
    struct bytes name = json_raw_member(object, "name");

    if (rules != kernelspec_rules && rules != language_rules)
        return;
    if (!json_raw_is_string(name)) {
        name = BYTES("\"\"");
        members_add(out, "name", name);
    }
    if (rules == kernelspec_rules && !json_raw_is_string(json_raw_member(object, "display_name")))
        members_add(out, "display_name", name);
}

static bool is_dropped(const struct rule *rule, struct bytes value)
{
    struct json_raw_cursor members = {.container = value};

    if (rule->transient || !rule->accepts)
        return rule->transient;
    if (rule->members == kernelspec_rules || rule->members == language_rules) {
        if (json_raw_is_object(value) && !json_raw_next(&members))
            return true;
    }
    return !rule->accepts(value) && (bytes_is(value, "null") || json_raw_says(value, ""));
}

/* NOLINTNEXTLINE(misc-no-recursion): as deep as the rules, which is two levels */
static bool clean_object(const struct rule *rules, const char *path, struct bytes object,
                         struct buffer *out, struct error *err)
{
    struct json_raw_cursor member = {.container = object};

    buffer_add(out, "{");
    while (json_raw_next(&member)) {
        const struct rule *rule = rule_for(rules, member.key);
        struct bytes key = json_raw_inside(member.key);

        if (is_dropped(rule, member.value))
            continue;
        if (rule->accepts && !rule->accepts(member.value))
            return error_set(err, ERROR_INVALID, "%s.%.*s must be %s", path, members_quote_len(key),
                             key.data, rule->expected);
        if (rule->members) {
            AUTO_FREE char *inner_path = alloc_format("%s.%s", path, rule->key);

            members_add_key(out, rule->key);
            if (!clean_object(rule->members, inner_path, member.value, out, err))
                return false;
        } else if (rule->accepts == is_tag_list) {
            members_add_key(out, rule->key);
            add_distinct_tags(member.value, out);
        } else {
            members_copy(out, &member);
        }
    }
    add_required_names(rules, object, out);
    buffer_add(out, "}");
    return true;
}

bool metadata_clean(enum metadata_owner owner, struct bytes metadata, struct buffer *out,
                    struct error *err)
{
    static const struct rule *const rules[] = {
        [METADATA_OF_NOTEBOOK] = notebook_rules,
        [METADATA_OF_CODE] = code_rules,
        [METADATA_OF_MARKDOWN] = markdown_rules,
        [METADATA_OF_RAW] = raw_rules,
    };

    if (metadata.len > 0 && !bytes_is(metadata, "null") && !json_raw_is_object(metadata))
        return error_set(err, ERROR_INVALID, "metadata must be an object");
    if (members_nest_deeper(metadata, NBFORMAT_MAX_DEPTH))
        return error_set(err, ERROR_INVALID, "metadata is nested more than %d levels deep",
                         NBFORMAT_MAX_DEPTH);
    return clean_object(rules[owner], "metadata", metadata, out, err);
}

static char *text_at(struct bytes metadata, const char *outer, const char *inner)
{
    AUTO_BUFFER struct buffer text = {0};

    json_raw_decode(json_raw_member(json_raw_member(metadata, outer), inner), &text);
    return text.len > 0 && strlen(text.data) == text.len ? buffer_take(&text) : NULL;
}

char *metadata_kernel_name(struct bytes of_notebook)
{
    return text_at(of_notebook, "kernelspec", "name");
}

char *metadata_language(struct bytes of_notebook)
{
    char *language = text_at(of_notebook, "kernelspec", "language");

    return language ? language : text_at(of_notebook, "language_info", "name");
}

char *metadata_cell_kernel(struct bytes of_cell)
{
    return text_at(of_cell, "cellblock", "kernel");
}

bool metadata_has_tag(struct bytes of_cell, const char *tag)
{
    struct json_raw_cursor tags = {.container = json_raw_member(of_cell, "tags")};

    while (json_raw_next(&tags)) {
        if (json_raw_says(tags.value, tag))
            return true;
    }
    return false;
}

static void set_member(struct buffer *object, const char *key, struct bytes value)
{
    struct buffer changed = {0};

    members_replace(buffer_bytes(object), key, value, &changed);
    buffer_clear(object);
    *object = changed;
}

void metadata_set_own(struct buffer *of_cell, const char *key, struct bytes value)
{
    struct bytes before = json_raw_member(buffer_bytes(of_cell), "cellblock");
    AUTO_BUFFER struct buffer after = {0};

    if (value.len == 0 && json_raw_member(before, key).len == 0)
        return;
    members_replace(before, key, value, &after);
    set_member(of_cell, "cellblock",
               bytes_is(buffer_bytes(&after), "{}") ? BYTES("") : buffer_bytes(&after));
}

void metadata_set_cell_kernel(struct buffer *of_cell, const char *kernel)
{
    AUTO_BUFFER struct buffer name = {0};

    if (kernel)
        json_raw_add_string(&name, bytes_of(kernel));
    metadata_set_own(of_cell, "kernel", buffer_bytes(&name));
}

static const char *spec_text(const struct kernelspec *spec, const char *key)
{
    const char *text = json_string_value(json_object_get(spec->json, key));

    return text ? text : "";
}

static void set_kernelspec(struct buffer *of_notebook, const struct kernelspec *spec)
{
    AUTO_BUFFER struct buffer value = {0};

    MEMBERS_WRITE(&value, MEMBER_TEXT("display_name", spec_text(spec, "display_name")),
                  MEMBER_TEXT("language", spec_text(spec, "language")),
                  MEMBER_TEXT("name", spec->name));
    set_member(of_notebook, "kernelspec", buffer_bytes(&value));
}

bool metadata_note_kernel(struct buffer *of_notebook, const struct kernelspec *spec,
                          struct bytes language_info)
{
    AUTO_FREE char *name = metadata_kernel_name(buffer_bytes(of_notebook));
    AUTO_FREE char *language = metadata_language(buffer_bytes(of_notebook));
    AUTO_BUFFER struct buffer info = {0};
    struct error ignored;

    if (name ? strcasecmp(name, spec->name) != 0
             : language && strcasecmp(language, spec_text(spec, "language")) != 0)
        return false;
    if (!name)
        set_kernelspec(of_notebook, spec);
    if (json_raw_member(buffer_bytes(of_notebook), "language_info").len > 0 ||
        !json_raw_is_string(json_raw_member(language_info, "name")) ||
        members_nest_deeper(language_info, NBFORMAT_MAX_DEPTH - 1) ||
        !clean_object(language_rules, "", language_info, &info, &ignored))
        return !name;
    set_member(of_notebook, "language_info", buffer_bytes(&info));
    return true;
}
