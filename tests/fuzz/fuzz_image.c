/* A reference to an image, and an image's configuration. */

#include <assert.h>
#include <stdint.h>

#include "protocol/base/alloc.h"
#include "protocol/base/json_field.h"
#include "sessions/environment/image_config.h"
#include "sessions/policy/image_reference.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t len);

enum {
    MAX_SHORT_BYTES = 900 /* completing a reference does not take it over the limit */
};

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t len)
{
    AUTO_FREE char *text = alloc_substring((const char *)data, len);
    AUTO_IMAGE_REFERENCE struct image_reference reference = {0};
    AUTO_IMAGE_REFERENCE struct image_reference again = {0};
    AUTO_IMAGE_REFERENCE struct image_reference pattern = {0};
    struct error err;

    json_decref(image_config_read((struct bytes){(const char *)data, len}, &err));
    image_pattern_read(&pattern, text, "/", &err);
    if (len > MAX_SHORT_BYTES || !image_reference_read(&reference, text, NULL, &err))
        return 0;

    /* What was checked against the patterns is what is pulled. */
    AUTO_FREE char *spelled = image_reference_format(&reference);
    assert(image_reference_read(&again, spelled, NULL, &err));
    assert(strcmp(again.transport, reference.transport) == 0);
    assert(strcmp(again.name, reference.name) == 0);
    assert(!reference.host || strcmp(again.host, reference.host) == 0);
    return 0;
}
