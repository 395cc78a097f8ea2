#include "sessions/workspace/owner_slots.h"

#include <stdlib.h>
#include <string.h>

#include "protocol/base/alloc.h"

struct portion {
    LIST_ENTRY(portion) link;
    char *owner;
    size_t taken;
};

static struct portion *find(const struct ration *ration, const char *owner)
{
    struct portion *portion = LIST_FIRST(&ration->portions);

    while (portion && strcmp(portion->owner, owner) != 0)
        portion = LIST_NEXT(portion, link);
    return portion;
}

bool ration_take(struct ration *ration, const char *owner)
{
    struct portion *portion = find(ration, owner);

    if ((portion ? portion->taken : 0) >= ration->places - ration->taken)
        return false;
    if (!portion) {
        portion = alloc_zeroed(sizeof(*portion));
        portion->owner = alloc_string(owner);
        LIST_INSERT_HEAD(&ration->portions, portion, link);
    }
    portion->taken++;
    ration->taken++;
    return true;
}

void ration_give_back(struct ration *ration, const char *owner)
{
    struct portion *portion = find(ration, owner);

    ration->taken--;
    if (--portion->taken > 0)
        return;
    LIST_REMOVE(portion, link);
    free(portion->owner);
    free(portion);
}
