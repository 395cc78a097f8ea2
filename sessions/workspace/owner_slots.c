#include "sessions/workspace/owner_slots.h"

#include <stdlib.h>
#include <string.h>

#include "protocol/base/alloc.h"

struct portion {
    LIST_ENTRY(portion) link;
    char *owner;
    size_t taken;
};

static struct portion *find(const struct owner_slots *slots, const char *owner)
{
    struct portion *portion = LIST_FIRST(&slots->portions);

    while (portion && strcmp(portion->owner, owner) != 0)
        portion = LIST_NEXT(portion, link);
    return portion;
}

bool owner_slots_take(struct owner_slots *slots, const char *owner)
{
    struct portion *portion = find(slots, owner);

    if ((portion ? portion->taken : 0) >= slots->places - slots->taken)
        return false;
    if (!portion) {
        portion = alloc_zeroed(sizeof(*portion));
        portion->owner = alloc_string(owner);
        LIST_INSERT_HEAD(&slots->portions, portion, link);
    }
    portion->taken++;
    slots->taken++;
    return true;
}

void owner_slots_give_back(struct owner_slots *slots, const char *owner)
{
    struct portion *portion = find(slots, owner);

    slots->taken--;
    if (--portion->taken > 0)
        return;
    LIST_REMOVE(portion, link);
    free(portion->owner);
    free(portion);
}
