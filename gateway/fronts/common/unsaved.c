#include "gateway/fronts/common/unsaved.h"

#include <errno.h>

struct error unsaved_explain(const struct error *cause)
{
    struct error told = *cause;

    error_wrap(&told, "the cell ran, but its result %s",
               cause->errnum == ENOSPC ? "can be read only once there is room to store it"
                                       : "could not be kept");
    return told;
}
