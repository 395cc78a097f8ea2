#include "kernel-shim/threads/safe_point.h"

#include <dlfcn.h>
#include <errno.h>
#include <link.h>
#include <sched.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    YIELD_BYTES = 32 /* of the C library's sched_yield, in which pools spin */
};

struct registers {
    const char *next;
    long call;
    long result;
};

#if defined(__x86_64__)
static const unsigned char call_instruction[] = {0x0f, 0x05};

static struct registers read_registers(const mcontext_t *all)
{
    return (struct registers){(const char *)all->gregs[REG_RIP], all->gregs[REG_RAX],
                              all->gregs[REG_RAX]};
}
#elif defined(__aarch64__)
static const unsigned char call_instruction[] = {0x01, 0x00, 0x00, 0xd4};

static struct registers read_registers(const mcontext_t *all)
{
    return (struct registers){(const char *)all->pc, (long)all->regs[8], (long)all->regs[0]};
}
#else
static const unsigned char call_instruction[] = {0};

static struct registers read_registers(const mcontext_t *all)
{
    return (struct registers){0};
}
#endif

bool safe_point_is_known(void)
{
    return sizeof(call_instruction) > 1;
}

static const struct link_map *object_at(const void *address)
{
    struct dl_find_object found;

    return _dl_find_object((void *)address, &found) == 0 ? found.dlfo_link_map : NULL;
}

/* malloc need not be the C library's own. */
static bool is_in_runtime(const char *address)
{
    const struct link_map *object = object_at(address);

    return object && (object == object_at(_Fork) || object == object_at(malloc) ||
                      object == object_at(&_r_debug));
}

static bool is_call(const char *address)
{
    return memcmp(address, call_instruction, sizeof(call_instruction)) == 0;
}

static bool manages_memory(long call)
{
    return call == SYS_brk || call == SYS_mmap || call == SYS_munmap || call == SYS_mremap ||
           call == SYS_mprotect || call == SYS_madvise;
}

/* Linux either fails the call that a signal interrupts, or steps back to make it again. */
bool safe_point_is_reached(const ucontext_t *context)
{
    struct registers at = read_registers(&context->uc_mcontext);

    if (!is_in_runtime(at.next) || (uintptr_t)at.next - (uintptr_t)sched_yield < YIELD_BYTES)
        return true;
    if (is_call(at.next))
        return !manages_memory(at.call);
    return at.result == -EINTR && is_call(at.next - sizeof(call_instruction));
}
