#include "sessions/executions/options.h"

#include <stdlib.h>

#include "protocol/base/alloc.h"

struct execution_options execution_options_copy(const struct execution_options *options)
{
    struct execution_options copy = *options;

    copy.inputs = copy.env = (struct string_list){0};
    string_list_extend(&copy.inputs, &options->inputs);
    string_list_extend(&copy.env, &options->env);
    copy.actor = alloc_string(options->actor);
    copy.sql = alloc_string(options->sql);
    copy.functions = alloc_string(options->functions);
    return copy;
}

void execution_options_clear(struct execution_options *copy)
{
    string_list_clear(&copy->inputs);
    string_list_clear(&copy->env);
    free((char *)TAKE(copy->actor));
    free((char *)TAKE(copy->sql));
    free((char *)TAKE(copy->functions));
}
