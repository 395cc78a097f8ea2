#include <stdlib.h>
#include <unistd.h>

#include "gateway/cli/cli.h"
#include "gateway/client/commands.h"
#include "gateway/client/console.h"
#include "gateway/client/listing.h"
#include "gateway/client/server.h"
#include "gateway/client/table.h"
#include "protocol/base/alloc.h"
#include "protocol/base/clock.h"
#include "protocol/base/json_field.h"
#include "protocol/base/members.h"

static const char *const headings[] = {"SESSION", "STATE", "KERNEL", "PROFILE", "OWNER",
                                       "MEMORY",  "CPU",   "AGE",    "IDLE",    "NAME"};

#define COLUMNS ARRAY_LEN(headings)

static char *time_since(const char *timestamp)
{
    static const struct {
        char letter;
        long seconds;
    } units[] = {{'d', 86400}, {'h', 3600}, {'m', 60}};
    int64_t then_us;

    if (!clock_parse(timestamp, &then_us))
        return NULL;

    long seconds = (clock_wall_us() - then_us) / 1000000;
    for (size_t i = 0; i < ARRAY_LEN(units); i++) {
        if (seconds >= 2 * units[i].seconds)
            return alloc_format("%ld%c", seconds / units[i].seconds, units[i].letter);
    }
    return alloc_format("%lds", seconds > 0 ? seconds : 0);
}

static char *usage_of(const json_t *model, const char *key, int decimals, const char *unit)
{
    const json_t *amount = json_object_get(json_object_get(model, "usage"), key);

    return json_is_number(amount)
               ? alloc_format("%.*f%s", decimals, json_number_value(amount), unit)
               : NULL;
}

static char *kernels_of(const json_t *model)
{
    const json_t *kernels = json_object_get(model, "kernels");
    AUTO_BUFFER struct buffer names = {0};

    for (size_t i = 0; i < json_array_size(kernels); i++)
        buffer_format(&names, "%s%s", i ? "," : "",
                      listing_text(json_array_get(kernels, i), "name"));
    return alloc_string(names.len > 0 ? names.data : listing_text(model, "kernel"));
}

static void add_row(struct string_list *cells, const json_t *model)
{
    table_add_cell(cells, alloc_string(listing_text(model, "id")));
    table_add_cell(cells, alloc_string(listing_text(model, "state")));
    table_add_cell(cells, kernels_of(model));
    table_add_cell(cells, alloc_string(listing_text(model, "profile")));
    table_add_cell(cells, alloc_string(listing_text(model, "owner")));
    table_add_cell(cells, usage_of(model, "memory_mb", 0, "M"));
    table_add_cell(cells, usage_of(model, "cpu_s", 1, "s"));
    table_add_cell(cells, time_since(listing_text(model, "created_at")));
    table_add_cell(cells, time_since(listing_text(model, "last_activity_at")));
    table_add_cell(cells, alloc_string(listing_text(json_object_get(model, "metadata"), "name")));
}

static void write_table(const json_t *models, struct buffer *out)
{
    AUTO_STRINGS struct string_list cells = {0};

    for (size_t i = 0; i < COLUMNS; i++)
        string_list_add(&cells, headings[i]);
    for (size_t i = 0; i < json_array_size(models); i++)
        add_row(&cells, json_array_get(models, i));
    table_write(&cells, COLUMNS, out);
}

static void write_ids(const json_t *models, struct buffer *out)
{
    for (size_t i = 0; i < json_array_size(models); i++)
        buffer_format(out, "%s\n", listing_text(json_array_get(models, i), "id"));
}

static void write_json(const json_t *models, struct buffer *out)
{
    AUTO_FREE char *text = json_to_text(models);

    MEMBERS_WRITE(out, MEMBER_RAW("sessions", bytes_of(text)));
    buffer_add(out, "\n");
}

static bool list(const struct server_options *options, const char *state,
                 void (*write_all)(const json_t *, struct buffer *), struct error *err)
{
    AUTO_SERVER struct server server = {0};
    AUTO_JSON json_t *models =
        server_choose(&server, options, err) ? listing_fetch(server.api, state, err) : NULL;
    AUTO_BUFFER struct buffer text = {0};

    if (!models)
        return false;
    write_all(models, &text);
    return console_write(STDOUT_FILENO, buffer_bytes(&text), err);
}

int client_ps(const char *program, int argc, char **argv)
{
    struct server_options options = {0};
    bool wants_all = false;
    bool wants_ids = false;
    bool wants_json = false;
    const struct flag flags[] = {
        {"all", 'a', NULL, "Include sessions that have stopped", .is_on = &wants_all},
        {"quiet", 'q', NULL, "Print only their ids", .is_on = &wants_ids},
        {"json", 0, NULL, "Print all that is known of them, as JSON", .is_on = &wants_json},
        SERVER_FLAGS(options, SERVER_URL_HELP),
        {0},
    };
    const struct usage usage = {"ps [OPTION]...",
                                "List a server's sessions, oldest first.\n\n" SERVER_TOKEN_HELP,
                                flags, NULL};
    struct error err;
    int status;

    if (!cli_parse(&usage, argc, argv, &status))
        return status;
    if (wants_ids && wants_json)
        return cli_misuse(argv[0], "--quiet rules out --json");
    if (list(&options, wants_all ? "all" : "running",
             wants_json ? write_json : (wants_ids ? write_ids : write_table), &err))
        return EXIT_SUCCESS;
    console_say("%s", err.message);
    return EXIT_FAILURE;
}
