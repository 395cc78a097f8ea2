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

/* The same for any bytes, which reach from `name` to `name##_end`. The assembler looks for `path`
 * in the directories that -Wa,-I gives it too. */
#define EMBED_BYTES(name, path)                              \
    __asm__(".pushsection .rodata." #name ", \"a\"\n"        \
            ".global " #name ", " #name "_end\n"             \
            ".hidden " #name ", " #name "_end\n" #name ":\n" \
            ".incbin \"" path "\"\n" #name "_end:\n"         \
            ".popsection")
