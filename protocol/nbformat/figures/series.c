#include "protocol/nbformat/figures/series.h"

#include <math.h>
#include <stdlib.h>

static void note_number(struct series *series, double number)
{
    if (isnan(number))
        return;
    if (series->number_count == 0 || number < series->least)
        series->least = number;
    if (series->number_count++ == 0 || number > series->most)
        series->most = number;
}

static void write_number(const struct series *series, double number, struct buffer *out)
{
    buffer_format(out, "%.*g", series->is_single_precision ? 7 : 15, number);
}

/* Returns whether the next value is to be appended to the list. */
static bool make_place(struct series *series)
{
    if (series->listed_count == SERIES_MAX_LISTED) {
        series->has_unlisted = true;
        return false;
    }
    buffer_add(&series->listed, series->listed_count++ > 0 ? ", " : "");
    return true;
}

void series_add(struct series *series, struct bytes value)
{
    if (value.len == 0)
        value = BYTES("null");
    series->count++;
    series->last = value;
    if (value.data[0] == '-' || isdigit((unsigned char)value.data[0]))
        note_number(series, strtod(value.data, NULL));
    else if (!bytes_is(value, "null"))
        series->word_count++;
    for (size_t i = 0; series->lists_each_once && i < series->listed_count; i++) {
        if (bytes_equal(series->listed_values[i], value))
            return;
    }
    if (make_place(series)) {
        series->listed_values[series->listed_count - 1] = value;
        account_write_value(value, &series->listed);
    }
}

void series_add_list(struct series *series, struct bytes list)
{
    for (struct json_raw_cursor each = {.container = list}; json_raw_next(&each);) {
        struct json_raw_cursor inner = {.container = each.value};

        if (!json_raw_is_array(each.value))
            series_add(series, each.value);
        while (json_raw_is_array(each.value) && json_raw_next(&inner))
            series_add(series, inner.value);
    }
}

static double unpack(const char *bytes, char kind, size_t size)
{
    uint64_t bits = 0;

    for (size_t i = size; i > 0; i--)
        bits = bits << 8 | (unsigned char)bytes[i - 1];
    if (kind == 'f' && size == sizeof(float)) {
        float number;

        memcpy(&number, &(uint32_t){(uint32_t)bits}, sizeof(number));
        return number;
    }
    if (kind == 'f') {
        double number;

        memcpy(&number, &bits, sizeof(number));
        return number;
    }

    uint64_t sign = (uint64_t)1 << (8 * size - 1);
    return kind == 'i' ? (double)(int64_t)((bits ^ sign) - sign) : (double)bits;
}

void series_add_packed(struct series *series, struct bytes numbers, char kind, size_t size)
{
    bool is_known = kind == 'f' ? size == sizeof(float) || size == sizeof(double)
                                : (kind == 'i' || kind == 'u') && size > 0 && size <= 8;

    series->is_single_precision = kind == 'f' && size == sizeof(float);
    for (size_t at = 0; is_known && at + size <= numbers.len; at += size) {
        double number = unpack(numbers.data + at, kind, size);

        series->count++;
        note_number(series, number);
        if (make_place(series))
            write_number(series, number, &series->listed);
    }
}

void series_end(struct series *series, const char *before, struct account *account)
{
    AUTO_BUFFER struct buffer listed = series->listed;
    struct buffer *out = account->out;

    if (series->count == 0)
        return;
    buffer_add(out, before);
    if (!series->has_unlisted) {
        buffer_append(out, buffer_bytes(&listed));
    } else if (series->word_count == 0 && series->number_count > 0) {
        buffer_format(out, "%zu values between ", series->count);
        write_number(series, series->least, out);
        buffer_add(out, " and ");
        write_number(series, series->most, out);
    } else if (series->lists_each_once) {
        buffer_format(out, "%s, …", listed.data);
    } else {
        buffer_format(out, "%zu values: %s, …", series->count, listed.data);
        account_add_label(account, ", ", series->last, "");
    }
}
