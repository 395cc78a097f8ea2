#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "protocol/base/alloc.h"
#include "protocol/base/fd.h"
#include "protocol/base/path.h"
#include "protocol/base/tree.h"

static void paths_are_resolved_as_text(void **state)
{
    static const char *const examples[][2] = {
        {"", "/a/b"},
        {"c//./d/", "/a/b/c/d"},
        {"../c", "/a/c"},
        {"../../../..", "/"},
        {"/x/../y", "/y"},
        {"//", "/"},
        {".../..c", "/a/b/.../..c"},
        {"long/name/../..", "/a/b"},
    };

    for (size_t i = 0; i < ARRAY_LEN(examples); i++) {
        AUTO_FREE char *resolved = path_resolve("/a/b", examples[i][0]);

        assert_string_equal(resolved, examples[i][1]);
    }
}

static void beneath_goes_by_whole_names(void **state)
{
    static const char *const examples[][3] = {
        {"/a", "/a", ""},       {"/a", "/a/b", "/b"}, {"/a", "/ab", "none"},
        {"/a/b", "/a", "none"}, {"/", "/", ""},       {"/", "/a", "/a"},
    };

    for (size_t i = 0; i < ARRAY_LEN(examples); i++) {
        const char *rest = path_beneath(examples[i][0], examples[i][1]);

        assert_string_equal(rest ? rest : "none", examples[i][2]);
    }
}

/* Deeper than any path can name, with every level locked and linked to `outside`. */
static void dig(int top_fd, const char *outside)
{
    AUTO_CLOSE int fd = dup(top_fd);

    for (int depth = 0; depth < 1100; depth++) {
        assert_return_code(mkdirat(fd, "deep", 0700), 0);

        AUTO_CLOSE int parent = fd_take(&fd);
        fd = openat(parent, "deep", O_RDONLY | O_CLOEXEC);
        assert_return_code(symlinkat(outside, fd, "link"), 0);
        assert_true(depth == 0 || fchmod(parent, 0) == 0);
    }
}

static void a_tree_is_removed_without_following_links(void **state)
{
    char top[] = "/tmp/cellblock-tree-XXXXXX";
    AUTO_CLOSE int fd = open(mkdtemp(top), O_RDONLY | O_CLOEXEC);
    struct error err;
    struct stat info;

    assert_return_code(mkdirat(fd, "kept", 0700) | fchmod(fd, 0750), 0);
    assert_return_code(symlinkat(top, fd, "link"), 0);
    dig(fd, top);

    assert_true(tree_remove(fd, "deep", &err) && tree_remove(fd, "link", &err));
    assert_true(tree_remove(fd, "absent", &err));
    assert_true(fstat(fd, &info) == 0 && (info.st_mode & 0777) == 0750);
    assert_return_code(unlinkat(fd, "kept", AT_REMOVEDIR), 0);
    assert_return_code(rmdir(top), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(paths_are_resolved_as_text),
        cmocka_unit_test(beneath_goes_by_whole_names),
        cmocka_unit_test(a_tree_is_removed_without_following_links),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
