#include "protocol/base/members.h"
#include "protocol/nbformat/figures/libraries.h"
#include "protocol/nbformat/figures/series.h"

enum {
    MAX_NAME_BYTES = 200
};

enum view_member {
    TITLE,
    MARK,
    ENCODING,
    DATA,
    DATASETS,
    TRANSFORM,
    FACET,
    VEGA_MARKS,
    VEGA_AXES,
    SPEC,
    FIRST_LIST_OF_VIEWS,
};

static const char *const view_keys[] = {"title",     "mark",   "encoding", "data",   "datasets",
                                        "transform", "facet",  "marks",    "axes",   "spec",
                                        "layer",     "concat", "hconcat",  "vconcat"};

enum channel_member {
    FIELD,
    AGGREGATE,
    TIME_UNIT,
    BIN,
    TYPE,
    CHANNEL_TITLE,
    AXIS,
    SCALE,
    CHANNEL_MEMBER_COUNT,
};

static const char *const channel_keys[CHANNEL_MEMBER_COUNT] = {
    "field", "aggregate", "timeUnit", "bin", "type", "title", "axis", "scale"};

/* What a view hands down to those within it. */
struct scope {
    size_t depth;
    struct bytes datasets;
    struct bytes rows; /* absent if they are elsewhere, or are transformed before they are drawn */
};

static struct bytes find_rows(struct account *account, struct bytes datasets, struct bytes data)
{
    struct bytes found[2];
    AUTO_BUFFER struct buffer name = {0};

    members_pick(data, (const char *const[]){"values", "name"}, 2, found);
    json_raw_decode(found[1], &name);
    if (found[0].len > 0 || name.len > MAX_NAME_BYTES || !account_afford(account, datasets.len))
        return found[0];
    return json_raw_member(datasets, buffer_bytes(&name).data);
}

static void describe_field(struct account *account, struct bytes rows, struct bytes field,
                           bool names_groups)
{
    struct series series = {.lists_each_once = names_groups};
    AUTO_BUFFER struct buffer name = {0};
    bool is_there = false;

    json_raw_decode(field, &name);
    if (name.len == 0 || name.len > MAX_NAME_BYTES || !account_afford(account, rows.len))
        return;
    for (struct json_raw_cursor each = {.container = rows}; json_raw_next(&each);) {
        struct bytes value = json_raw_member(each.value, name.data);

        is_there |= value.len > 0;
        series_add(&series, value);
    }
    series.count = is_there ? series.count : 0;
    series_end(&series, ": ", account);
}

static void describe_channel(struct account *account, struct bytes rows, struct bytes key,
                             struct bytes channel)
{
    struct bytes found[CHANNEL_MEMBER_COUNT];

    members_pick(channel, channel_keys, CHANNEL_MEMBER_COUNT, found);
    if ((found[FIELD].len == 0 && found[AGGREGATE].len == 0) || !account_line(account, 1, ""))
        return;

    bool is_binned = bytes_is(found[BIN], "true") || json_raw_is_object(found[BIN]);
    struct bytes function = found[AGGREGATE].len > 0 ? found[AGGREGATE]
                            : is_binned              ? BYTES("\"bin\"")
                                                     : found[TIME_UNIT];

    account_add_label(account, "", key, "");
    if (!account_add_label(account, " \"", json_raw_member(found[AXIS], "title"), "\""))
        account_add_label(account, " \"", found[CHANNEL_TITLE], "\"");
    account_add_label(account, " (", json_raw_member(found[SCALE], "type"), ")");
    buffer_add(account->out, " = ");

    bool is_call = account_add_label(account, "", function, "(");
    account_add_label(account, "", found[FIELD], "");
    buffer_add(account->out, is_call ? ")" : "");

    /* What a function gives is worked out in the browser. */
    bool is_position = json_raw_says(key, "x") || json_raw_says(key, "y");
    if (function.len == 0) {
        describe_field(account, rows, found[FIELD],
                       !is_position && !json_raw_says(found[TYPE], "quantitative"));
    }
}

static void describe_vega(struct account *account, const struct bytes members[])
{
    for (struct json_raw_cursor each = {.container = members[VEGA_AXES]}; json_raw_next(&each);) {
        struct bytes title = json_raw_member(each.value, "title");

        if (title.len > 0 && account_line(account, 0, "")) {
            account_add_label(account, "", json_raw_member(each.value, "scale"), " ");
            account_add_label(account, "axis: ", title, "");
        }
    }
    for (struct json_raw_cursor each = {.container = members[VEGA_MARKS]}; json_raw_next(&each);) {
        if (account_line(account, 0, "-"))
            account_add_label(account, " ", json_raw_member(each.value, "type"), "");
    }
}

static void describe_view(struct account *account, struct scope scope, struct bytes view)
{
    struct bytes members[ARRAY_LEN(view_keys)];
    bool is_outermost = scope.depth == 0;

    members_pick(view, view_keys, ARRAY_LEN(view_keys), members);
    if (is_outermost) {
        account_line(account, 0, members[VEGA_MARKS].len ? "[Vega figure]" : "[Vega-Lite figure]");
        account_add_label(account, " ", members[TITLE], "");
        describe_vega(account, members);
        scope.datasets = members[DATASETS];
    }
    if (members[DATA].len > 0)
        scope.rows = find_rows(account, scope.datasets, members[DATA]);
    if (members[TRANSFORM].len > 0)
        scope.rows = BYTES("");
    if (json_raw_is_object(members[MARK]))
        members[MARK] = json_raw_member(members[MARK], "type");

    if ((members[MARK].len > 0 || (!is_outermost && members[TITLE].len > 0)) &&
        account_line(account, 0, "-")) {
        account_add_label(account, " ", members[MARK], "");
        account_add_label(account, " \"", is_outermost ? BYTES("") : members[TITLE], "\"");
    }
    describe_channel(account, scope.rows, BYTES("\"facet\""), members[FACET]);
    for (struct json_raw_cursor each = {.container = members[FACET]}; json_raw_next(&each);)
        describe_channel(account, scope.rows, each.key, each.value);
    for (struct json_raw_cursor each = {.container = members[ENCODING]}; json_raw_next(&each);)
        describe_channel(account, scope.rows, each.key, each.value);

    if (++scope.depth > ACCOUNT_MAX_DEPTH)
        return;
    if (members[SPEC].len > 0)
        describe_view(account, scope, members[SPEC]);
    for (size_t i = FIRST_LIST_OF_VIEWS; i < ARRAY_LEN(members); i++) {
        for (struct json_raw_cursor each = {.container = members[i]}; json_raw_next(&each);)
            describe_view(account, scope, each.value);
    }
}

void vega_describe(struct account *account, struct bytes specification)
{
    describe_view(account, (struct scope){0}, specification);
}
