#include <stdint.h>

#include "protocol/base/yaml_json.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t len);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t len)
{
    json_decref(yaml_parse_object((struct bytes){(const char *)data, len}, &(struct error){0}));
    return 0;
}
