#include "gateway/cli/cli.h"

#include <getopt.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "protocol/base/alloc.h"
#include "protocol/base/buffer.h"

enum {
    MAX_FLAGS = 32,
    FIRST_LONG_ONLY = 256,
    HELP_COLUMN = 30
};

int cli_fail(const struct error *err)
{
    fprintf(stderr, "cellblock: %s\n", err->message);
    return EXIT_FAILURE;
}

int cli_misuse(const char *command, const char *format, ...)
{
    va_list args;

    fprintf(stderr, "cellblock %s: ", command);
    va_start(args, format);
    vfprintf(stderr, format, args);
    va_end(args);
    fprintf(stderr, "\nTry 'cellblock %s --help'.\n", command);
    return EXIT_USAGE;
}

static void print_help(const struct usage *usage)
{
    printf("Usage: cellblock %s\n\n%s\n\nOptions:\n", usage->synopsis, usage->description);
    for (const struct flag *flag = usage->flags; flag->name; flag++) {
        int width = flag->letter ? printf("  -%c, ", flag->letter) : printf("      ");

        width += printf("--%s %s", flag->name, flag->takes ? flag->takes : "");
        printf("%*s%s\n", width < HELP_COLUMN ? HELP_COLUMN - width : 2, "", flag->help);
    }
    printf("%-*s%s\n", HELP_COLUMN, "  -h, --help", "Show this help");
}

static int code_of(const struct usage *usage, const struct flag *flag)
{
    return flag->letter ? flag->letter : FIRST_LONG_ONLY + (int)(flag - usage->flags);
}

static const struct flag *find(const struct usage *usage, int code)
{
    for (const struct flag *flag = usage->flags; flag->name; flag++) {
        if (code_of(usage, flag) == code)
            return flag;
    }
    return NULL;
}

/* Takes the flag that getopt has just read. Fails if the second word of a pair is missing. */
static bool store(const struct flag *flag, int argc, char **argv)
{
    if (flag->pairs) {
        if (optind == argc)
            return false;
        string_list_add(flag->pairs, optarg);
        string_list_add(flag->pairs, argv[optind++]);
    } else if (flag->value) {
        *flag->value = optarg;
    } else if (flag->values) {
        string_list_add(flag->values, optarg);
    } else {
        *flag->is_on = true;
    }
    return true;
}

bool cli_parse(const struct usage *usage, int argc, char **argv, int *status)
{
    struct option options[MAX_FLAGS + 2] = {{"help", no_argument, NULL, 'h'}};
    AUTO_BUFFER struct buffer letters = {0};

    buffer_add(&letters, ":h");
    for (size_t i = 0; i < MAX_FLAGS && usage->flags[i].name; i++) {
        const struct flag *flag = &usage->flags[i];

        options[i + 1] = (struct option){flag->name, flag->takes ? required_argument : no_argument,
                                         NULL, code_of(usage, flag)};
        if (flag->letter)
            buffer_format(&letters, "%c%s", flag->letter, flag->takes ? ":" : "");
    }

    *status = EXIT_SUCCESS;
    for (int code; (code = getopt_long(argc, argv, letters.data, options, NULL)) != -1;) {
        const struct flag *flag = find(usage, code);

        if (flag && store(flag, argc, argv))
            continue;
        if (flag)
            *status = cli_misuse(argv[0], "--%s takes %s", flag->name, flag->takes);
        else if (code == 'h')
            print_help(usage);
        else
            *status =
                cli_misuse(argv[0], "%s %.*s", code == ':' ? "no value for" : "unknown option",
                           (int)strcspn(argv[optind - 1], "="), argv[optind - 1]);
        return false;
    }
    if (optind < argc && !usage->operands) {
        *status = cli_misuse(argv[0], "unexpected argument %s", argv[optind]);
        return false;
    }
    while (optind < argc)
        string_list_add(usage->operands, argv[optind++]);
    return true;
}

size_t cli_count_after_dashes(int argc, char **argv)
{
    for (int i = 1; i < argc; i++) {
        if (strcmp(argv[i], "--") == 0)
            return (size_t)(argc - i - 1);
    }
    return 0;
}

void cli_add_flag(struct string_list *argv, const char *flag, const char *value)
{
    if (!value)
        return;
    string_list_add(argv, flag);
    string_list_add(argv, value);
}
