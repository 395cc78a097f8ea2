#include "gateway/fronts/console/front.h"

#include <stdio.h>
#include <stdlib.h>

#include "gateway/fronts/console/page.h"
#include "gateway/fronts/console/sign_in.h"
#include "protocol/base/alloc.h"

struct console {
    struct page *page;
    struct sign_in *sign_in;
};

struct console *console_front_new(const struct access_options *access,
                                  const struct token_spreader *spreader, struct router *router)
{
    struct console *console = alloc_zeroed(sizeof(*console));

    console->page = page_new(router);
    console->sign_in = sign_in_new(access, spreader, router);
    return console;
}

void console_front_free(struct console *console)
{
    if (!console)
        return;
    page_free(console->page);
    sign_in_free(console->sign_in);
    free(console);
}

void console_print_link(struct console *console, const char *url)
{
    if (!page_is_built(console->page))
        return;

    const char *code = sign_in_offer_code(console->sign_in);

    /* A browser sends no fragment, so the code reaches no proxy's log. */
    if (code)
        printf("To see its sessions, open the console. The link signs in once, within an hour:\n\n"
               "  %s/#code=%s\n\n",
               url, code);
    else
        printf("To see its sessions, open the console:\n\n  %s/\n\n", url);
}
