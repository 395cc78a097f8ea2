#include "gateway/fronts/jupyter/contents/trust.h"

#include <sodium.h>
#include <sys/xattr.h>

#define ATTRIBUTE "user.cellblock.signature"

struct signature {
    unsigned char bytes[crypto_auth_hmacsha256_BYTES];
};

/* It covers the owner, since tokens may share a mount, and need not trust each other. */
static struct signature sign(const struct task *task, struct bytes file)
{
    crypto_auth_hmacsha256_state state;
    struct signature signature;

    crypto_auth_hmacsha256_init(&state, (const unsigned char *)task->key, strlen(task->key));
    crypto_auth_hmacsha256_update(&state, (const unsigned char *)task->owner,
                                  strlen(task->owner) + 1);
    crypto_auth_hmacsha256_update(&state, (const unsigned char *)file.data, file.len);
    crypto_auth_hmacsha256_final(&state, signature.bytes);
    return signature;
}

static bool read_signature(int fd, struct signature *signature)
{
    return fgetxattr(fd, ATTRIBUTE, signature, sizeof(*signature)) == sizeof(*signature);
}

static bool write_signature(int fd, struct signature signature)
{
    return fsetxattr(fd, ATTRIBUTE, &signature, sizeof(signature), 0) == 0;
}

bool trust_check(const struct task *task, int fd, struct bytes file)
{
    struct signature found;

    if (!task->key || !read_signature(fd, &found))
        return false;

    struct signature expected = sign(task, file);
    return sodium_memcmp(&found, &expected, sizeof(found)) == 0;
}

bool trust_sign(const struct task *task, int fd, struct bytes file)
{
    return task->key && write_signature(fd, sign(task, file));
}

void trust_copy(int from_fd, int to_fd)
{
    struct signature signature;

    if (read_signature(from_fd, &signature))
        write_signature(to_fd, signature);
}
