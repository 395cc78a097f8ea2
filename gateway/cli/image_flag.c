#include "gateway/cli/image_flag.h"

#include <stdlib.h>

#include "host/layout.h"
#include "protocol/base/alloc.h"

bool image_flag_apply(struct config *config, const char *reference, struct error *err)
{
    if (!reference)
        return true;

    AUTO_IMAGE_REFERENCE struct image_reference image = {0};
    AUTO_FREE char *here = layout_absolute(".");

    if (!image_reference_read(&image, reference, here, err))
        return error_wrap(err, "--image");
    for (size_t i = 0; i < config->profiles.count; i++) {
        struct profile *profile = config->profiles.items[i];

        free(TAKE(profile->root));
        free(profile->images.own);
        profile->images.own = image_reference_format(&image);
    }
    return true;
}
