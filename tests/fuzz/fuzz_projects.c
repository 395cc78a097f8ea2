/* A repository's URL, a name in a project, and what diff(1) answers. */

#include <assert.h>
#include <stdint.h>

#include "protocol/base/alloc.h"
#include "sessions/session/repository.h"
#include "sessions/workspace/project/hunks.h"
#include "sessions/workspace/project/names.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct bytes input = {(const char *)data, size};
    AUTO_FREE char *text = alloc_substring(input.data, input.len);
    AUTO_REPOSITORY struct repository repository = {0};

    if (repository_parse(&repository, text, NULL, &(struct error){0}) && repository.origin)
        assert(strlen(repository.url) < strlen(text) && !strchr(repository.password, '\n'));
    name_is_git(text);
    hunks_check(input, BYTES("a\nb\nc"), BYTES("a\nB\nc"));
    return 0;
}
