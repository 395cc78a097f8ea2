#include "protocol/base/base64.h"
#include "protocol/nbformat/figures/libraries.h"
#include "protocol/nbformat/figures/series.h"
#include "protocol/nbformat/members.h"

/* The members of a trace that hold what it plots. */
static const char *const data_keys[] = {"x",         "y",    "z",     "labels", "values",
                                        "value",     "r",    "theta", "lat",    "lon",
                                        "locations", "open", "high",  "low",    "close"};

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

static void describe_values(struct account *account, const char *key, struct bytes values)
{
    struct series series = {0};

    buffer_format(account->out, "; %s", key);
    if (!account_afford(account, values.len))
        buffer_add(account->out, ": too many values to read");
    else if (json_raw_is_object(values))
        add_array(&series, values);
    else if (json_raw_is_array(values))
        series_add_list(&series, values);
    else
        series_add(&series, values);
    series_end(&series, ": ", account);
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
        if (data[i].len > 0)
            describe_values(account, data_keys[i], data[i]);
    }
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
    struct bytes parts[2];
    struct bytes layout[3];

    members_pick(figure, (const char *const[]){"data", "layout"}, 2, parts);
    members_pick(parts[1], (const char *const[]){"title", "scene", "annotations"}, 3, layout);
    account_line(account, 0, "[Plotly figure]");
    account_add_label(account, " ", layout[0], "");
    describe_axes(account, parts[1]);
    describe_axes(account, layout[1]);
    for (struct json_raw_cursor each = {.container = parts[0]}; json_raw_next(&each);)
        describe_trace(account, each.value);

    /* Subplots have their titles here. */
    for (struct json_raw_cursor each = {.container = layout[2]}; json_raw_next(&each);) {
        if (json_raw_inside(json_raw_member(each.value, "text")).len > 0 &&
            account_line(account, 0, "note"))
            account_add_label(account, ": ", each.value, "");
    }
}
