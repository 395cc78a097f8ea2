#include <assert.h>
#include <stdint.h>

#include "protocol/base/json_check.h"
#include "sessions/kernel/introspection/answers.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* Whatever a kernel answers, a client gets one JSON object. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct bytes text = {(const char *)data, size};
    AUTO_BUFFER struct buffer variables = {0};
    AUTO_BUFFER struct buffer completion = {0};
    AUTO_BUFFER struct buffer inspection = {0};
    struct error err;

    if (answers_is_table(text))
        assert(json_check_object(text));
    if (answers_variables(text, &variables, &err))
        assert(json_check_object(buffer_bytes(&variables)));
    if (!json_check_object(text))
        return 0;
    answers_completion(text, 2, 5, &completion);
    assert(json_check_object(buffer_bytes(&completion)));
    answers_inspection(text, &inspection);
    assert(json_check_object(buffer_bytes(&inspection)));
    return 0;
}
