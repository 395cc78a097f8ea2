#include "gateway/fronts/console/page.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "gateway/http/response.h"
#include "host/layout.h"
#include "protocol/base/alloc.h"
#include "protocol/base/fd.h"

#define HTML "text/html; charset=utf-8"
#define SCRIPT "text/javascript; charset=utf-8"
#define STYLE "text/css; charset=utf-8"
#define TEXT "text/plain; charset=utf-8"

/* Trusted types, with no policy, leave the page no way to turn text into markup or code. xterm.js
 * writes style elements, which can reach nothing outside. */
#define PAGE_POLICY                                                                    \
    "default-src 'none'; script-src 'self'; style-src 'self' 'unsafe-inline'; "        \
    "img-src 'self' data:; connect-src 'self'; frame-src 'self'; base-uri 'none'; "    \
    "form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; " \
    "trusted-types 'none'"

/* For what shows a kernel's markup. It has an origin of its own, and runs only our scripts. */
#define FRAME_POLICY                                                                     \
    "sandbox allow-scripts; default-src 'none'; script-src 'self'; "                     \
    "style-src 'self' 'unsafe-inline'; img-src data:; media-src data:; font-src data:; " \
    "base-uri 'none'; form-action 'none'; frame-ancestors 'self'"

#define INERT_POLICY "sandbox; default-src 'none'"

static const char not_built[] =
    "This is a cellblock gateway. Its API works, but it was built without its console.\n\n"
    "To add the console, which needs npm, run `make console` in cellblock's source folder.\n"
    "If you installed cellblock with `make install`, run that again too. Then reload this page.\n";

/* The first is the page. */
static const struct asset {
    const char *name;
    const char *type;
    const char *policy;
} assets[] = {
    {"index.html", HTML, PAGE_POLICY},    {"page.js", SCRIPT, INERT_POLICY},
    {"page.css", STYLE, INERT_POLICY},    {"frame.html", HTML, FRAME_POLICY},
    {"frame.js", SCRIPT, INERT_POLICY},   {"frame.css", STYLE, INERT_POLICY},
    {"plotly.js", SCRIPT, INERT_POLICY},  {"icon.svg", "image/svg+xml", INERT_POLICY},
    {"vega.js", SCRIPT, INERT_POLICY},    {"temml.js", SCRIPT, INERT_POLICY},
    {"licenses.txt", TEXT, INERT_POLICY},
};

/* The files are mapped, so they cost no memory until someone asks for them, and an upgrade that
 * replaces them leaves this gateway the console that suits it. */
struct page {
    const char *base_url;
    struct mapping {
        struct bytes bytes;
        char *tag;
    } files[ARRAY_LEN(assets)];
};

static bool map_file(const char *folder, const char *name, struct mapping *file)
{
    AUTO_FREE char *path = alloc_format("%s/%s", folder, name);
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    struct stat status;

    if (fd < 0 || fstat(fd, &status) < 0)
        return false;

    void *data = mmap(NULL, (size_t)status.st_size, PROT_READ, MAP_PRIVATE, fd, 0);
    if (data == MAP_FAILED)
        return false;
    file->bytes = (struct bytes){data, (size_t)status.st_size};
    file->tag =
        alloc_format("\"%llx-%llx\"", (long long)status.st_size, (long long)status.st_mtime);
    return true;
}

static void unmap_files(struct page *page)
{
    for (struct mapping *file = page->files; file < page->files + ARRAY_LEN(assets); file++) {
        if (file->tag)
            munmap((void *)file->bytes.data, file->bytes.len);
        free(file->tag);
        *file = (struct mapping){0};
    }
}

bool page_is_built(struct page *page)
{
    if (page->files[0].tag)
        return true;

    AUTO_FREE char *folder = layout_helper("console");
    for (size_t i = 0; i < ARRAY_LEN(assets); i++) {
        if (!map_file(folder, assets[i].name, &page->files[i])) {
            unmap_files(page);
            return false;
        }
    }
    return true;
}

static void answer_file(struct page *page, struct http_request *request, size_t index)
{
    const struct mapping *file = &page->files[index];

    if (!page_is_built(page)) {
        http_respond(request, 404, TEXT, bytes_of(not_built));
        return;
    }
    http_response_header(request, "Content-Security-Policy", assets[index].policy);
    http_response_header(request, "Cross-Origin-Opener-Policy", "same-origin");
    http_response_header(request, "Referrer-Policy", "same-origin");
    http_response_header(request, "X-DNS-Prefetch-Control", "off");
    http_response_header(request, "Cache-Control", "no-cache");
    http_response_header(request, "ETag", file->tag);
    if (strstr(http_request_header(request, "If-None-Match") ?: "", file->tag))
        http_respond_empty(request, 304);
    else
        http_respond(request, 200, assets[index].type, file->bytes);
}

static bool get_page(const struct call *call, struct error *err)
{
    struct page *page = call->front;
    AUTO_FREE char *path = alloc_format("%s/", page->base_url);

    /* The page finds all else by relative addresses. */
    if (strcmp(http_request_path(call->request), path) == 0) {
        answer_file(page, call->request, 0);
    } else {
        http_response_header(call->request, "Location", path);
        http_respond_empty(call->request, 302);
    }
    return true;
}

static bool get_asset(const struct call *call, struct error *err)
{
    for (size_t i = 1; i < ARRAY_LEN(assets); i++) {
        if (strcmp(assets[i].name, call->params[0]) == 0) {
            answer_file(call->front, call->request, i);
            return true;
        }
    }
    return error_set(err, ERROR_NOT_FOUND, "the console has no such file");
}

/* The frame asks for its files with "Origin: null", and they hold no secret. */
static const struct route routes[] = {
    {"GET", "/", ROUTE_PUBLIC, get_page, NULL},
    {"GET", "/console/{name}", ROUTE_PUBLIC | ROUTE_ANY_HOST, get_asset, NULL},
    {0},
};

struct page *page_new(struct router *router)
{
    struct page *page = alloc_zeroed(sizeof(*page));

    page->base_url = router_base(router);
    page_is_built(page);
    router_add(router, routes, page);
    return page;
}

void page_free(struct page *page)
{
    if (page)
        unmap_files(page);
    free(page);
}
