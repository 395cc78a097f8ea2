# Reads the user's .Rprofile. Until IRkernel is loaded, neither an error nor quit() ends R, so a
# broken .Rprofile, .RData or .First costs only itself.
local({
    chosen <- Sys.getenv("CELLBLOCK_R_PROFILE")
    Sys.unsetenv(c("CELLBLOCK_R_PROFILE", "R_PROFILE_USER"))
    if (nzchar(chosen)) Sys.setenv(R_PROFILE_USER = chosen)

    carry_on <- quote(invisible("starting"))
    refuse <- function(...) stop("a start-up file may not end the kernel", call. = FALSE)
    options(error = carry_on)
    attach(list(q = refuse, quit = refuse), name = "starting", warn.conflicts = FALSE)
    setHook(packageEvent("IRkernel", "onLoad"), function(...) {
        if (identical(getOption("error"), carry_on)) options(error = NULL)
        if ("starting" %in% search()) detach("starting")
    })

    # ZeroMQ silently drops what is published while 1,000 messages wait, as they do when the shim
    # is short of CPU. IRkernel imports this function next, and cells later get the original.
    setHook(packageEvent("pbdZMQ", "onLoad"), function(...) try(silent = TRUE, {
        zmq <- asNamespace("pbdZMQ")
        original <- zmq$zmq.socket
        replace <- function(value) {
            unlockBinding("zmq.socket", zmq)
            assign("zmq.socket", value, zmq)
            lockBinding("zmq.socket", zmq)
        }
        replace(function(...) {
            socket <- original(...)
            zmq$zmq.setsockopt(socket, zmq$ZMQ.SO()$SNDHWM, 0L)
            socket
        })
        setHook(packageEvent("IRkernel", "onLoad"), function(...) replace(original))
    }))

    files <- if (nzchar(chosen)) chosen else c(".Rprofile", "~/.Rprofile")
    files <- files[file.exists(files)]
    if (length(files) > 0) source(files[1], encoding = "UTF-8-BOM")
    invisible()
})
