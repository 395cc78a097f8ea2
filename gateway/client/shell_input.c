#include "gateway/client/shell_input.h"

#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <sys/signalfd.h>
#include <termios.h>
#include <unistd.h>

#include "protocol/base/alloc.h"
#include "protocol/base/fd.h"
#include "protocol/base/json_field.h"

enum {
    PIECE_BYTES = 64 * 1024,
    LEAVE_KEY = 0x1d, /* Ctrl-] */
    LEAVE_PRESSES = 3,
};

struct shell_input {
    struct api *api;
    char *path;
    bool is_terminal;
    struct termios before;
    int stop_fd;
    int resize_fd;
    pthread_t thread;
    int leave_presses;
    bool has_failed;
    struct error failure;
};

json_t *shell_input_window(void)
{
    struct winsize size = {0};

    ioctl(STDIN_FILENO, TIOCGWINSZ, &size);
    return json_pack("{si si}", "rows", size.ws_row ?: 24, "columns", size.ws_col ?: 80);
}

static bool is_wanted(void *context)
{
    const struct shell_input *input = context;

    return poll(&(struct pollfd){input->stop_fd, .events = POLLIN}, 1, 0) == 0;
}

static bool post(struct shell_input *input, const char *route, struct bytes body)
{
    AUTO_FREE char *path = alloc_format("%s%s", input->path, route);
    struct api_request request = {
        "POST", path, body, .take = api_ignore_reply, .go_on = is_wanted, .context = input};

    return api_send(input->api, &request, &input->failure);
}

static void pass_window(struct shell_input *input)
{
    struct signalfd_siginfo signal;
    bool has_changed = read(input->resize_fd, &signal, sizeof(signal)) > 0;
    AUTO_JSON json_t *window = shell_input_window();
    AUTO_FREE char *text = json_to_text(window);

    if (has_changed)
        post(input, "/resize", bytes_of(text));
}

static bool asks_to_leave(struct shell_input *input, struct bytes typed)
{
    for (size_t i = 0; i < typed.len && input->leave_presses < LEAVE_PRESSES; i++)
        input->leave_presses = typed.data[i] == LEAVE_KEY ? input->leave_presses + 1 : 0;
    return input->leave_presses == LEAVE_PRESSES;
}

/* Returns whether there may be more. */
static bool pass_piece(struct shell_input *input)
{
    char data[PIECE_BYTES];
    ssize_t len = read(STDIN_FILENO, data, sizeof(data));
    struct bytes piece = {data, len > 0 ? (size_t)len : 0};

    if (len < 0 && errno == EAGAIN)
        return true;
    if (input->is_terminal) {
        /* As on any line that drops, what is typed while the server is away goes nowhere. */
        if (len > 0 && !asks_to_leave(input, piece)) {
            post(input, "/stdin", piece);
            return true;
        }
    } else if (len < 0) {
        input->has_failed = !error_errno(&input->failure, "read standard input");
    } else if (post(input, len > 0 ? "/stdin" : "/stdin?close=true", piece)) {
        return len > 0;
    } else if (input->failure.kind == ERROR_CONFLICT || !is_wanted(input)) {
        return false; /* the command has ended */
    } else {
        input->has_failed = !error_wrap(&input->failure, "pass on standard input");
    }
    kill(getpid(), SIGTERM);
    return false;
}

static void *pass_all(void *context)
{
    struct shell_input *input = context;
    struct pollfd fds[] = {{input->stop_fd, .events = POLLIN},
                           {input->resize_fd, .events = POLLIN},
                           {STDIN_FILENO, .events = POLLIN}};

    while (TEMP_FAILURE_RETRY(poll(fds, ARRAY_LEN(fds), -1)) > 0 && !fds[0].revents) {
        if (fds[1].revents)
            pass_window(input);
        if (fds[2].revents && !pass_piece(input))
            break;
    }
    return NULL;
}

static bool make_raw(struct shell_input *input, struct error *err)
{
    struct termios raw;
    sigset_t resizes;

    sigemptyset(&resizes);
    sigaddset(&resizes, SIGWINCH);
    pthread_sigmask(SIG_BLOCK, &resizes, NULL);
    input->resize_fd = signalfd(-1, &resizes, SFD_CLOEXEC);
    if (input->resize_fd < 0 || tcgetattr(STDIN_FILENO, &input->before) < 0)
        return error_errno(err, "set up the terminal");
    raw = input->before;
    cfmakeraw(&raw);
    input->is_terminal = tcsetattr(STDIN_FILENO, TCSADRAIN, &raw) == 0;

    /* It may have changed since the command was asked for. */
    kill(getpid(), SIGWINCH);
    return input->is_terminal || error_errno(err, "set up the terminal");
}

/* Flushing keeps the terminal's answer to a last query from reaching the user's own shell. */
static void input_free(struct shell_input *input)
{
    if (input->is_terminal)
        tcsetattr(STDIN_FILENO, TCSAFLUSH, &input->before);
    fd_close(&input->stop_fd);
    fd_close(&input->resize_fd);
    api_free(input->api);
    free(input->path);
    free(input);
}

static bool begin(struct shell_input *input, bool is_terminal, struct error *err)
{
    input->stop_fd = eventfd(0, EFD_CLOEXEC);
    if (input->stop_fd < 0)
        return error_errno(err, "create an eventfd");
    if (is_terminal && !make_raw(input, err))
        return false;
    errno = pthread_create(&input->thread, NULL, pass_all, input);
    return errno == 0 || error_errno(err, "start a thread");
}

struct shell_input *shell_input_start(const struct api *api, const char *path, bool is_terminal,
                                      struct error *err)
{
    struct shell_input *input = alloc_zeroed(sizeof(*input));

    *input = (struct shell_input){api_copy(api), alloc_string(path), .resize_fd = -1};
    if (begin(input, is_terminal, err))
        return input;
    input_free(input);
    return NULL;
}

bool shell_input_stop(struct shell_input *input, struct error *err)
{
    eventfd_write(input->stop_fd, 1);
    pthread_join(input->thread, NULL);

    bool is_whole = !input->has_failed;
    if (!is_whole)
        *err = input->failure;
    input_free(input);
    return is_whole;
}
