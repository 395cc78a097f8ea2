#include "host/soname.h"

#include <fcntl.h>
#include <limits.h>
#include <link.h>
#include <stdbool.h>
#include <string.h>
#include <unistd.h>

#include "protocol/base/alloc.h"
#include "protocol/base/fd.h"

enum {
    MAX_SEGMENTS = 64,
    MAX_DYNAMIC_ENTRIES = 256,
};

struct library {
    int fd;
    ElfW(Phdr) segments[MAX_SEGMENTS];
    size_t count;
};

static bool read_segments(struct library *library)
{
    ElfW(Ehdr) head;

    if (pread(library->fd, &head, sizeof(head), 0) != sizeof(head) ||
        memcmp(head.e_ident, ELFMAG, SELFMAG) != 0 || head.e_type != ET_DYN ||
        head.e_ident[EI_CLASS] != (sizeof(void *) == 8 ? ELFCLASS64 : ELFCLASS32) ||
        head.e_phnum > MAX_SEGMENTS)
        return false;
    library->count = head.e_phnum;

    size_t len = library->count * sizeof(*library->segments);
    return pread(library->fd, library->segments, len, (off_t)head.e_phoff) == (ssize_t)len;
}

/* Where the name lies once the library is loaded, or 0. */
static ElfW(Addr) find_address(const struct library *library)
{
    ElfW(Dyn) entries[MAX_DYNAMIC_ENTRIES] = {0};
    ElfW(Addr) strings = 0;
    ElfW(Addr) name = 0;

    for (size_t i = 0; i < library->count; i++) {
        if (library->segments[i].p_type == PT_DYNAMIC &&
            pread(library->fd, entries, sizeof(entries), (off_t)library->segments[i].p_offset) < 0)
            return 0;
    }
    for (size_t i = 0; i < MAX_DYNAMIC_ENTRIES && entries[i].d_tag != DT_NULL; i++) {
        if (entries[i].d_tag == DT_STRTAB)
            strings = entries[i].d_un.d_ptr;
        else if (entries[i].d_tag == DT_SONAME)
            name = entries[i].d_un.d_val;
    }
    return strings && name ? strings + name : 0;
}

char *soname_read(const char *path)
{
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    struct library library = {.fd = fd};
    char name[NAME_MAX + 1] = "";

    if (fd < 0 || !read_segments(&library))
        return NULL;

    ElfW(Addr) address = find_address(&library);
    for (size_t i = 0; address && i < library.count; i++) {
        const ElfW(Phdr) *segment = &library.segments[i];
        ElfW(Addr) within = address - segment->p_vaddr;

        if (segment->p_type == PT_LOAD && within < segment->p_filesz &&
            pread(fd, name, NAME_MAX, (off_t)(segment->p_offset + within)) < 0)
            return NULL;
    }
    return alloc_string(strchr(name, '/') ? "" : name);
}
