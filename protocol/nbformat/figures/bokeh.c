#define ZLIB_CONST

#include <stdlib.h>
#include <zlib.h>

#include "protocol/base/base64.h"
#include "protocol/base/members.h"
#include "protocol/nbformat/figures/libraries.h"
#include "protocol/nbformat/figures/series.h"

enum {
    MAX_SOURCES = 32
};

/* Bokeh 3 writes a model in full where it first occurs, and after that only its id. */
struct model {
    struct bytes name;
    struct bytes id;
    struct bytes attributes;
};

struct document {
    struct account *account;
    struct model sources[MAX_SOURCES];
    size_t source_count;
};

enum plot_member {
    TITLE,
    RENDERERS,
    CHILDREN,
    TABS,
    CHILD,
    BELOW,
    ABOVE,
    LEFT,
    RIGHT,
    CENTER,
    PLOT_MEMBER_COUNT,
};

static const char *const plot_keys[PLOT_MEMBER_COUNT] = {
    "title", "renderers", "children", "tabs", "child", "below", "above", "left", "right", "center"};

/* The attributes of a glyph that say where it is drawn. */
static const char *const data_keys[] = {"x",     "y",   "y1",     "y2",          "left",
                                        "right", "top", "bottom", "start_angle", "end_angle"};

static struct model model_of(struct bytes object)
{
    struct bytes found[3];

    members_pick(object, (const char *const[]){"name", "id", "attributes"}, 3, found);
    return (struct model){json_raw_inside(found[0]), found[1], found[2]};
}

/* Later releases compress an array's bytes. */
static bool decompress(struct account *account, struct buffer *bytes)
{
    z_stream stream = {.next_in = (const Bytef *)bytes->data, .avail_in = (uInt)bytes->len};
    AUTO_BUFFER struct buffer compressed = *bytes;
    int status = inflateInit2(&stream, MAX_WBITS + 16);
    char chunk[4096];

    *bytes = (struct buffer){0};
    while (status == Z_OK) {
        stream.next_out = (Bytef *)chunk;
        stream.avail_out = sizeof(chunk);
        status = inflate(&stream, Z_NO_FLUSH);
        buffer_append(bytes, (struct bytes){chunk, sizeof(chunk) - stream.avail_out});
        if (!account_afford(account, sizeof(chunk) - stream.avail_out))
            status = Z_BUF_ERROR;
    }
    inflateEnd(&stream);
    return status == Z_STREAM_END;
}

static void add_array(struct account *account, struct series *series, struct bytes column)
{
    struct bytes found[3];
    AUTO_BUFFER struct buffer dtype = {0};
    AUTO_BUFFER struct buffer encoded = {0};
    AUTO_BUFFER struct buffer numbers = {0};

    members_pick(column, (const char *const[]){"array", "dtype", "order"}, 3, found);
    if (json_raw_is_array(found[0])) {
        series_add_list(series, found[0]);
        return;
    }
    json_raw_decode(json_raw_member(found[0], "data"), &encoded);
    json_raw_decode(found[1], &dtype);

    const char *bits = strpbrk(buffer_bytes(&dtype).data, "123456789");
    if (bits && json_raw_says(found[2], "little") &&
        base64_decode(buffer_bytes(&encoded), &numbers) &&
        (!bytes_starts_with(buffer_bytes(&numbers), "\x1f\x8b\x08") ||
         decompress(account, &numbers)))
        series_add_packed(series, buffer_bytes(&numbers), dtype.data[0],
                          strtoul(bits, NULL, 10) / 8);
}

static void describe_column(struct account *account, struct bytes source, struct bytes field)
{
    struct series series = {0};

    if (!account_afford(account, source.len))
        return;

    struct json_raw_cursor entries = {
        .container = json_raw_member(json_raw_member(source, "data"), "entries")};
    while (series.count == 0 && json_raw_next(&entries)) {
        struct json_raw_cursor pair = {.container = entries.value};

        if (!json_raw_next(&pair) || !bytes_equal(pair.value, field) || !json_raw_next(&pair))
            continue;
        if (json_raw_is_array(pair.value))
            series_add_list(&series, pair.value);
        else
            add_array(account, &series, pair.value);
    }
    series_end(&series, ": ", account);
}

static struct bytes find_source(struct document *document, struct model source)
{
    if (source.attributes.len > 0 && document->source_count < MAX_SOURCES)
        document->sources[document->source_count++] = source;
    for (size_t i = 0; source.attributes.len == 0 && i < document->source_count; i++) {
        if (bytes_equal(document->sources[i].id, source.id))
            return document->sources[i].attributes;
    }
    return source.attributes;
}

static struct bytes find_label(struct bytes legend, struct bytes renderer_id)
{
    struct json_raw_cursor items = {.container = json_raw_member(legend, "items")};

    while (json_raw_next(&items)) {
        struct bytes item = model_of(items.value).attributes;
        struct json_raw_cursor renderers = {.container = json_raw_member(item, "renderers")};

        while (json_raw_next(&renderers)) {
            if (bytes_equal(model_of(renderers.value).id, renderer_id))
                return json_raw_member(json_raw_member(item, "label"), "value");
        }
    }
    return BYTES("");
}

static void describe_renderer(struct document *document, struct model renderer, struct bytes legend)
{
    struct account *account = document->account;
    struct bytes found[3];
    struct bytes data[ARRAY_LEN(data_keys)];

    members_pick(renderer.attributes, (const char *const[]){"glyph", "data_source", "name"}, 3,
                 found);
    if (found[0].len == 0 || !account_line(account, 0, "-"))
        return;

    struct bytes source = find_source(document, model_of(found[1]));
    account_add_label(account, " ", json_raw_member(found[0], "name"), "");
    if (!account_afford(account, legend.len) ||
        !account_add_label(account, " \"", find_label(legend, renderer.id), "\""))
        account_add_label(account, " \"", found[2], "\"");
    members_pick(model_of(found[0]).attributes, data_keys, ARRAY_LEN(data_keys), data);
    for (size_t i = 0; i < ARRAY_LEN(data); i++) {
        struct bytes field = json_raw_member(data[i], "field");

        if (field.len == 0)
            continue;
        buffer_format(account->out, "; %s", data_keys[i]);
        if (!json_raw_says(field, data_keys[i]))
            account_add_label(account, " = ", field, "");
        describe_column(account, source, field);
    }
}

static void describe_axis(struct account *account, const char *start, struct model axis)
{
    struct bytes label = json_raw_member(axis.attributes, "axis_label");
    const char *scale = bytes_is(axis.name, "LogAxis")        ? " (log)"
                        : bytes_is(axis.name, "DatetimeAxis") ? " (milliseconds since 1970)"
                                                              : "";

    if ((label.len == 0 && !scale[0]) || !account_line(account, 0, start))
        return;
    buffer_add(account->out, scale);
    account_add_label(account, ": ", label, "");
}

static void describe_plot(struct document *document, const struct bytes members[])
{
    struct account *account = document->account;
    struct bytes legend = BYTES("");

    account_line(account, 0, "[Bokeh figure]");
    account_add_label(account, " ", model_of(members[TITLE]).attributes, "");
    for (size_t side = BELOW; side <= CENTER; side++) {
        for (struct json_raw_cursor each = {.container = members[side]}; json_raw_next(&each);) {
            struct model part = model_of(each.value);

            if (bytes_is(part.name, "Legend"))
                legend = part.attributes;
            else if (bytes_ends_with(part.name, "Axis"))
                describe_axis(account, side <= ABOVE ? "x axis" : "y axis", part);
        }
    }
    for (struct json_raw_cursor each = {.container = members[RENDERERS]}; json_raw_next(&each);)
        describe_renderer(document, model_of(each.value), legend);
}

/* Takes a plot, a layout, or a list of either. */
static void describe_layout(struct document *document, struct bytes value, size_t depth)
{
    struct bytes members[PLOT_MEMBER_COUNT];

    if (value.len == 0 || depth > 2 * (size_t)ACCOUNT_MAX_DEPTH)
        return;
    if (json_raw_is_array(value)) {
        for (struct json_raw_cursor each = {.container = value}; json_raw_next(&each);)
            describe_layout(document, each.value, depth + 1);
        return;
    }
    members_pick(model_of(value).attributes, plot_keys, PLOT_MEMBER_COUNT, members);
    if (members[RENDERERS].len > 0)
        describe_plot(document, members);
    for (size_t i = CHILDREN; i <= CHILD; i++)
        describe_layout(document, members[i], depth + 1);
}

void bokeh_describe(struct account *account, struct bytes documents)
{
    struct document document = {.account = account};
    size_t lines_before = account->lines;

    for (struct json_raw_cursor each = {.container = documents}; json_raw_next(&each);)
        describe_layout(&document, json_raw_member(each.value, "roots"), 0);
    if (account->lines == lines_before)
        account_line(account, 0, "[Bokeh figure]");
}
