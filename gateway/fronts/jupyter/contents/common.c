#include "gateway/fronts/jupyter/contents/common.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "gateway/server/token.h"
#include "protocol/base/alloc.h"

#define MAX_OWNER_BYTES (1024 * MIB)
#define MAX_TOTAL_BYTES (1536 * MIB)

struct common {
    atomic_size_t references;
    pthread_mutex_t shares_lock;
    LIST_HEAD(, share) shares;
    pthread_mutex_t key_lock; /* which the loop never takes */
    char *state_dir;
    struct token key;
};

struct common *common_new(const char *state_dir)
{
    struct common *common = alloc_zeroed(sizeof(*common));

    common->references = 1;
    common->state_dir = alloc_string(state_dir);
    pthread_mutex_init(&common->shares_lock, NULL);
    pthread_mutex_init(&common->key_lock, NULL);
    return common;
}

void common_release(struct common *common)
{
    if (--common->references > 0)
        return;
    pthread_mutex_destroy(&common->shares_lock);
    pthread_mutex_destroy(&common->key_lock);
    token_clear(&common->key);
    free(common->state_dir);
    free(common);
}

void share_begin(struct share *share, struct common *common, const char *owner)
{
    *share = (struct share){.common = common, .owner = owner};
    common->references++;
    pthread_mutex_lock(&common->shares_lock);
    LIST_INSERT_HEAD(&common->shares, share, entry);
    pthread_mutex_unlock(&common->shares_lock);
}

void share_end(struct share *share)
{
    pthread_mutex_lock(&share->common->shares_lock);
    LIST_REMOVE(share, entry);
    pthread_mutex_unlock(&share->common->shares_lock);
    common_release(TAKE(share->common));
}

bool share_grow(struct share *share, size_t bytes, struct error *err)
{
    struct common *common = share->common;
    const struct share *each;
    size_t owner_bytes = bytes;
    size_t total_bytes = bytes;

    if (bytes > MAX_OWNER_BYTES - share->bytes)
        return error_set(err, ERROR_TOO_LARGE, "that would take over %zu MiB of memory",
                         MAX_OWNER_BYTES / MIB);
    pthread_mutex_lock(&common->shares_lock);
    LIST_FOREACH (each, &common->shares, entry) {
        owner_bytes += strcmp(each->owner, share->owner) == 0 ? each->bytes : 0;
        total_bytes += each->bytes;
    }

    bool fits = owner_bytes <= MAX_OWNER_BYTES && total_bytes <= MAX_TOTAL_BYTES;
    share->bytes += fits ? bytes : 0;
    pthread_mutex_unlock(&common->shares_lock);
    return fits || error_set(err, ERROR_UNAVAILABLE,
                             "too many large files are being opened or saved at this moment");
}

const char *common_key(struct common *common)
{
    pthread_mutex_lock(&common->key_lock);
    if (!common->key.text &&
        !token_from_state(&common->key, common->state_dir, "notebook.key", &(struct error){0}))
        token_clear(&common->key);

    const char *key = common->key.text;
    pthread_mutex_unlock(&common->key_lock);
    return key;
}
