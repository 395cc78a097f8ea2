#include "protocol/base/base64.h"
#include "protocol/base/members.h"
#include "protocol/nbformat/figures/libraries.h"
#include "protocol/nbformat/figures/series.h"

/* The members of a trace that hold what it plots. */
static const char *const data_keys[] = {
    "x",   "y",     "z",          "labels", "parents",   "values", "value",
    "r",   "theta", "lat",        "lon",    "locations", "open",   "high",
    "low", "close", "lowerfence", "q1",     "median",    "q3",     "upperfence"};

/* The same within its members, where a single value is only a style. */
static const char *const inner_parts[] = {"marker", "marker", "node", "link", "link", "link"};
static const char *const inner_keys[] = {"color", "size", "label", "source", "target", "value"};

/* A NumPy array comes as {dtype: "f8", bdata: BASE64}. */
static void add_array(struct series *series, struct bytes array)
{
    struct bytes dtype = json_raw_inside(json_raw_member(array, "dtype"));
    AUTO_BUFFER struct buffer encoded = {0};
    AUTO_BUFFER struct buffer numbers = {0};

    json_raw_decode(json_raw_member(array, "bdata"), &encoded);
    if (dtype.len >= 2 && base64_decode(buffer_bytes(&encoded), &numbers))
        series_add_packed(series, buffer_bytes(&numbers), dtype.data[0],
                          (size_t)(dtype.data[1] - '0'));
}

/* The values of a grid, such as a heat map's, are listed row after row. */
static void describe_shape(struct account *account, struct bytes values)
{
    struct json_raw_cursor rows = {.container = values};

    if (json_raw_is_object(values))
        account_add_label(account, " (shape ", json_raw_member(values, "shape"), ")");
    else if (json_raw_is_array(values) && json_raw_next(&rows) && json_raw_is_array(rows.value))
        buffer_format(account->out, " (shape %zu, %zu)", members_length(values),
                      members_length(rows.value));
}

/* Follows their name. */
static void describe_values(struct account *account, struct bytes values)
{
    struct series series = {0};

    if (!account_afford(account, values.len)) {
        buffer_add(account->out, ": too many values to read");
        return;
    }
    describe_shape(account, values);
    if (json_raw_is_object(values))
        add_array(&series, values);
    else if (json_raw_is_array(values))
        series_add_list(&series, values);
    else
        series_add(&series, values);
    series_end(&series, ": ", account);
}

static void describe_inner_data(struct account *account, struct bytes trace)
{
    struct bytes parts[ARRAY_LEN(inner_parts)];

    members_pick(trace, inner_parts, ARRAY_LEN(parts), parts);
    for (size_t i = 0; i < ARRAY_LEN(parts); i++) {
        struct bytes values = json_raw_member(parts[i], inner_keys[i]);

        if (json_raw_is_array(values) || json_raw_is_object(values)) {
            buffer_format(account->out, "; %s %s", inner_parts[i], inner_keys[i]);
            describe_values(account, values);
        }
    }
}

static void describe_column(struct account *account, struct bytes name, struct bytes values)
{
    if (!account_line(account, 1, ""))
        return;
    if (!account_add_label(account, "", name, ""))
        buffer_add(account->out, "column");
    describe_values(account, values);
}

/* Those of a table, a scatter matrix or parallel coordinates have a line each. */
static void describe_columns(struct account *account, struct bytes trace)
{
    struct bytes found[3];

    members_pick(trace, (const char *const[]){"header", "cells", "dimensions"}, 3, found);

    struct json_raw_cursor names = {.container = json_raw_member(found[0], "values")};
    struct json_raw_cursor cells = {.container = json_raw_member(found[1], "values")};
    bool has_name = json_raw_is_array(names.container);

    while (json_raw_is_array(cells.container) && json_raw_next(&cells)) {
        has_name = has_name && json_raw_next(&names);
        describe_column(account, has_name ? names.value : BYTES(""), cells.value);
    }
    for (struct json_raw_cursor each = {.container = found[2]}; json_raw_next(&each);) {
        describe_column(account, json_raw_member(each.value, "label"),
                        json_raw_member(each.value, "values"));
    }
}

static void describe_trace(struct account *account, struct bytes trace)
{
    struct bytes found[5];
    struct bytes data[ARRAY_LEN(data_keys)];

    if (!account_line(account, 0, "- "))
        return;
    members_pick(trace, (const char *const[]){"type", "mode", "name", "xaxis", "yaxis"}, 5, found);
    if (!account_add_label(account, "", found[0], ""))
        buffer_add(account->out, "scatter");
    account_add_label(account, " (", found[1], ")");
    account_add_label(account, " \"", found[2], "\"");
    for (size_t i = 3; i < ARRAY_LEN(found); i++) {
        if (json_raw_inside(found[i]).len > strlen("x"))
            account_add_label(account, " on ", found[i], "");
    }
    members_pick(trace, data_keys, ARRAY_LEN(data_keys), data);
    for (size_t i = 0; i < ARRAY_LEN(data); i++) {
        if (data[i].len > 0) {
            buffer_format(account->out, "; %s", data_keys[i]);
            describe_values(account, data[i]);
        }
    }
    describe_inner_data(account, trace);
    describe_columns(account, trace);
}

/* The member "yaxis2" is the axis that traces call y2. */
static void describe_axes(struct account *account, struct bytes layout)
{
    for (struct json_raw_cursor each = {.container = layout}; json_raw_next(&each);) {
        struct bytes key = json_raw_inside(each.key);
        struct bytes found[2];

        if (key.len < strlen("xaxis") || key.len > strlen("xaxis999") ||
            !bytes_starts_with(bytes_slice(key, 1, key.len), "axis"))
            continue;
        members_pick(each.value, (const char *const[]){"title", "type"}, 2, found);
        if (json_raw_is_object(found[0]))
            found[0] = json_raw_member(found[0], "text");

        bool is_log = json_raw_says(found[1], "log");
        if ((found[0].len == 0 && !is_log) || !account_line(account, 0, ""))
            continue;
        buffer_append(account->out, bytes_slice(key, 0, 1));
        buffer_append(account->out, bytes_slice(key, strlen("xaxis"), key.len));
        buffer_add(account->out, is_log ? " axis (log)" : " axis");
        account_add_label(account, ": ", found[0], "");
    }
}

void plotly_describe(struct account *account, struct bytes figure)
{
    struct bytes parts[3];
    struct bytes layout[3];

    members_pick(figure, (const char *const[]){"data", "layout", "frames"}, 3, parts);
    members_pick(parts[1], (const char *const[]){"title", "scene", "annotations"}, 3, layout);
    account_line(account, 0, "[Plotly figure]");
    account_add_label(account, " ", layout[0], "");
    describe_axes(account, parts[1]);
    describe_axes(account, layout[1]);
    for (struct json_raw_cursor each = {.container = parts[0]}; json_raw_next(&each);)
        describe_trace(account, each.value);
    if (members_length(parts[2]) > 0 && account_line(account, 0, ""))
        buffer_format(account->out, "[the start of an animation; frames: %zu]",
                      members_length(parts[2]));

    /* Subplots have their titles here. */
    for (struct json_raw_cursor each = {.container = layout[2]}; json_raw_next(&each);) {
        if (json_raw_inside(json_raw_member(each.value, "text")).len > 0 &&
            account_line(account, 0, "note"))
            account_add_label(account, ": ", each.value, "");
    }
}
