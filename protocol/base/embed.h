#pragma once

/* Defines `name` as the text of a file, ending with a NUL. Declare it as `extern const char
 * name[]`. `path` starts at the root of the repository, where the build runs; the compiler cannot
 * see it, so the Makefile must list it as a prerequisite. */
#define EMBED(name, path)                             \
    __asm__(".pushsection .rodata." #name ", \"a\"\n" \
            ".global " #name "\n"                     \
            ".hidden " #name "\n" #name ":\n"         \
            ".incbin \"" path "\"\n"                  \
            ".byte 0\n"                               \
            ".popsection")
