#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "sessions/workspace/project/hunks.h"
#include "sessions/workspace/project/names.h"

static void test_only_true_hunks_pass(void **state)
{
    static const struct {
        const char *hunks;
        bool is_true;
    } cases[] = {
        {"@@ -2 +2 @@\n-b\n+B\n", true},
        {"@@ -1,3 +1,3 @@\n a\n-b\n+B\n c\n\\ No newline at end of file\n", true},
        {"@@ -2 +1,0 @@\n-b\n@@ -2,0 +2 @@\n+B\n", true},
        {"", false},
        {"@@ -2 +2 @@\n-b\n+C\n", false},
        {"@@ -1 +1 @@\n-b\n+B\n", false},
        {"@@ -2 +3 @@\n-b\n+B\n", false},
        {"@@ -1,3 +1,3 @@\n a\n-b\n+B\n", false},
        {"@@ -1,3 +1,3 @@\n a\n-b\n+B\n c\n", false},
        {"@@ -2 +2 @@\n-b\n+B\ndiff --git a/other b/other\n", false},
        {"@@ -2 +2 @@\n-b\n+B", false},
        {"@@ -99999999999999999999999 +2 @@\n-b\n+B\n", false},
    };

    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        if (hunks_check(bytes_of(cases[i].hunks), BYTES("a\nb\nc"), BYTES("a\nB\nc")) !=
            cases[i].is_true)
            fail_msg("case %zu", i);
    }
}

static void test_hunks_are_written_between_any_texts(void **state)
{
    static const char *const texts[] = {"",    "\n",     "a",
                                        "a\n", "a\r\nb", "\\ a\n--- b\n@@ -1 +1 @@\n"};

    for (size_t i = 0; i < ARRAY_LEN(texts); i++) {
        for (size_t j = 0; j < ARRAY_LEN(texts); j++) {
            AUTO_BUFFER struct buffer hunks = {0};

            if (i != j)
                hunks_write(bytes_of(texts[i]), bytes_of(texts[j]), &hunks);
            assert_true(hunks_check(buffer_bytes(&hunks), bytes_of(texts[i]), bytes_of(texts[j])));
        }
    }
}

static void test_git_is_known_in_every_spelling(void **state)
{
    static const char *const gits[] = {".git",       ".GiT",    ".git. .", "GIT~1",
                                       ".git::$I30", "a\\.git", ".git\\a", ".gi\xef\xbb\xbft"};
    static const char *const others[] = {".gitignore", ".github",  "git",
                                         "a.git",      ".git.old", "\xe2"};

    for (size_t i = 0; i < ARRAY_LEN(gits); i++)
        assert_true(name_is_git(gits[i]));
    for (size_t i = 0; i < ARRAY_LEN(others); i++)
        assert_false(name_is_git(others[i]));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_only_true_hunks_pass),
        cmocka_unit_test(test_hunks_are_written_between_any_texts),
        cmocka_unit_test(test_git_is_known_in_every_spelling),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
