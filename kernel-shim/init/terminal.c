#include "kernel-shim/init/terminal.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <termios.h>

#include "kernel-shim/init/packets.h"

enum {
    OPEN_FLAGS = O_RDWR | O_NOCTTY | O_CLOEXEC
};

/* Without IUTF8, erasing a character would remove only its last byte. */
static bool configure(int master, const struct winsize *window)
{
    struct termios modes;

    if (unlockpt(master) < 0 || tcgetattr(master, &modes) < 0)
        return false;
    modes.c_iflag |= IUTF8;
    return tcsetattr(master, TCSANOW, &modes) == 0 && ioctl(master, TIOCSWINSZ, window) == 0;
}

int terminal_open(struct bytes size, int *master, struct error *err)
{
    struct winsize window = {.ws_row = (uint16_t)packets_integer(size, "rows"),
                             .ws_col = (uint16_t)packets_integer(size, "columns")};

    *master = open("/dev/pts/ptmx", OPEN_FLAGS);

    bool ready = *master >= 0 && configure(*master, &window);
    int slave = ready ? ioctl(*master, TIOCGPTPEER, OPEN_FLAGS) : -1;
    if (slave < 0)
        error_errno(err, "open a terminal");
    return slave;
}
