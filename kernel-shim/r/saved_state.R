# Saves or loads IRkernel's state, through a FIFO that the jail's init makes. The gateway evaluates
# this where only base R is in scope, and calls it. The file is a line that gives the format, an
# index, and one serialized list for each group of variables that share an environment.
function(answer_type, folder, encoded) {
    heading <- "cellblock r state 1"
    wait_s <- 10
    max_listed <- 100
    large_bytes <- 2^20
    order <- jsonlite::fromJSON(rawToChar(jsonlite::base64_dec(encoded)))
    global <- globalenv()
    lost <- list()

    lose <- function(kind, names) {
        for (name in names) lost[[length(lost) + 1]] <<- list(kind = kind, name = name)
    }
    attempt <- function(name, code) {
        tryCatch(suppressWarnings(suppressMessages(code)), error = function(e) {
            lose("setting", name)
        })
    }
    find_executor <- function() {
        for (frame in sys.frames()) {
            object <- parent.env(frame)
            if (all(c("execution_count", "send_response", "nframe") %in% names(object)))
                return(object)
        }
    }
    executor <- find_executor()
    open_fifo <- function(mode) {
        path <- file.path(folder, order$name)
        gives_up <- Sys.time() + wait_s
        while (!file.exists(path)) {
            if (Sys.time() > gives_up)
                stop("its jail was started by cellblock 0.1.0, or has no process to spare")
            Sys.sleep(0.001)
        }
        file(path, mode, raw = TRUE)
    }
    # With its binding, and without running an active one.
    fetch <- function(name) {
        is_active <- bindingIsActive(name, global)
        list(
            value = if (is_active) activeBindingFunction(name, global) else get(name, global),
            is_active = is_active,
            is_locked = bindingIsLocked(name, global)
        )
    }

    # The environments that it refers to. It fails on a pointer, which would come back as NULL.
    list_environments <- function(value) {
        harmless <- c("<pointer: (nil)>", "<pointer: 0x0>")
        harmless <- c(harmless, format(methods:::.newExternalptr())) # in each S4 class
        if (isNamespaceLoaded("data.table"))
            harmless <- c(harmless, format(attr(data.table::data.table(1), ".internal.selfref")))
        found <- new.env()
        nowhere <- file(nullfile(), "wb", raw = TRUE)
        on.exit(close(nowhere))
        serialize(value, nowhere, xdr = FALSE, refhook = function(object) {
            text <- format.default(object)
            if (is.environment(object)) {
                assign(text, TRUE, found)
            } else if (typeof(object) == "externalptr" && !any(text %in% harmless)) {
                stop("it points outside R")
            }
            NULL
        })
        names(found)
    }
    find_groups <- function(names) {
        group_of <- integer()
        holder_of <- new.env()
        for (name in names) {
            environments <- tryCatch({
                setTimeLimit(elapsed = order$seconds / 4)
                list_environments(fetch(name))
            }, error = function(e) NULL, finally = setTimeLimit())
            if (is.null(environments)) {
                lose("variable", name)
                next
            }
            group_of[name] <- length(group_of) + 1L
            holders <- unlist(mget(environments, holder_of, ifnotfound = list(NULL)))
            group_of[group_of %in% group_of[holders]] <- group_of[[name]]
            for (each in environments) assign(each, name, holder_of)
        }
        unname(split(as.character(names(group_of)), group_of))
    }
    # After `b <- a` the two share their memory, and must not need twice as much once loaded.
    find_copies <- function(names) {
        copies <- character()
        originals <- character()
        for (name in names) {
            binding <- fetch(name)
            if (binding$is_active || utils::object.size(binding$value) < large_bytes) next
            if (inherits(binding$value, "data.table")) next # it changes in place
            original <- Find(function(other) {
                identical(binding, fetch(other), FALSE, FALSE, FALSE)
            }, originals)
            if (is.null(original)) originals <- c(originals, name) else copies[name] <- original
        }
        copies
    }
    # Not the functions that packages set for themselves.
    is_portable <- function(value) {
        if (is.function(value)) return(identical(environment(value), global))
        is.atomic(value) || (is.list(value) && all(vapply(unclass(value), is_portable, NA)))
    }
    describe <- function() {
        given <- as.character(order$env)
        now <- unclass(Sys.getenv())
        is_own <- grepl("^(R_|LD_LIBRARY_PATH$|KERNEL_ID$|JPY_)", names(now))
        chosen <- options()
        list(
            cwd = getwd(),
            env = as.list(now[!paste0(names(now), "=", now) %in% given & !is_own]),
            unset = setdiff(sub("=.*", "", given), names(now)),
            libraries = .libPaths(),
            namespaces = loadedNamespaces(),
            packages = rev(.packages()),
            options = Filter(is_portable, chosen[setdiff(names(chosen), c("echo", "verbose"))]),
            execution_count = executor$execution_count
        )
    }
    save_state <- function() {
        groups <- find_groups(ls(global, all.names = TRUE))
        copies <- find_copies(unlist(groups[lengths(groups) == 1]))
        groups <- Filter(function(names) !names[1] %in% names(copies), groups)
        attached <- !grepl("^(\\.GlobalEnv$|package:|Autoloads$|jupyter:)", search())
        lose("setting", sprintf("attach(%s)", search()[attached]))
        untold <- attr(executor$send_response, "cellblock_losses")
        index <- c(describe(), list(groups = groups, copies = copies, lost = c(lost, untold)))
        channel <- open_fifo("wb")
        on.exit(close(channel))
        writeBin(heading, channel)
        serialize(index, channel, xdr = FALSE)
        for (names in groups) serialize(lapply(names, fetch), channel, xdr = FALSE)
    }

    bind <- function(name, binding) {
        if (exists(name, global, inherits = FALSE)) rm(list = name, envir = global)
        if (binding$is_active) {
            makeActiveBinding(name, binding$value, global)
        } else {
            assign(name, binding$value, global)
        }
        if (binding$is_locked) lockBinding(name, global)
    }
    restore_surroundings <- function(index) {
        if (length(index$env) > 0) do.call(Sys.setenv, index$env)
        Sys.unsetenv(as.character(index$unset))
        attempt("the working directory", setwd(index$cwd))
        .libPaths(index$libraries)
        for (name in setdiff(index$namespaces, c(loadedNamespaces(), index$packages)))
            attempt(paste("package", name), loadNamespace(name))
        for (name in setdiff(index$packages, .packages()))
            attempt(paste("package", name), library(name, character.only = TRUE))
        for (name in names(index$options)) {
            if (!identical(getOption(name), index$options[[name]]))
                attempt(paste("option", name), options(index$options[name]))
        }
        if (!is.null(executor)) executor$execution_count <- index$execution_count
    }
    # R only warns of a missing package, and gives something else in its place.
    read_group <- function(channel) {
        is_whole <- TRUE
        bindings <- withCallingHandlers(unserialize(channel), warning = function(w) {
            is_whole <<- FALSE
            invokeRestart("muffleWarning")
        })
        if (is_whole) bindings
    }
    tell_next_cell <- function() {
        send <- executor$send_response
        names <- toString(vapply(utils::head(lost, max_listed), paste, "", collapse = " "))
        text <- paste0("cellblock: the variables were restored without these: ", names, "\n")
        executor$send_response <- structure(function(type, request, ...) {
            send(type, request, ...)
            if (type == "execute_input" && !isTRUE(request$content$silent)) {
                executor$send_response <- send
                send("stream", request, "iopub", list(name = "stderr", text = text))
            }
        }, cellblock_losses = lost)
    }
    load_state <- function() {
        channel <- open_fifo("rb")
        on.exit(close(channel))
        if (!identical(readBin(channel, ""), heading))
            stop("this is not a saved state of R in a format that this release reads")
        index <- unserialize(channel)
        lost <<- index$lost
        restore_surroundings(index)
        is_readable <- TRUE
        loaded <- character()
        for (names in index$groups) {
            bindings <- if (is_readable) {
                tryCatch(read_group(channel), error = function(e) {
                    is_readable <<- FALSE
                    NULL
                })
            }
            if (is.null(bindings)) lose("variable", names) else loaded <- c(loaded, names)
            for (i in seq_along(bindings)) bind(names[i], bindings[[i]])
        }
        for (name in names(index$copies)) {
            original <- index$copies[[name]]
            if (original %in% loaded) bind(name, fetch(original)) else lose("variable", name)
        }
        if (any(startsWith(loaded, ".__"))) attempt("S4 classes", methods::cacheMetaData(global))
        if (length(lost) > 0 && !is.null(executor)) tell_next_cell()
    }

    answer <- tryCatch({
        if (order$step == "prepare") {
            is_new <- identical(executor$execution_count, 1L) && length(ls(global)) == 0
            list(empty = order$save && is_new)
        } else {
            if (order$save) save_state() else load_state()
            list(lost = utils::head(lost, max_listed))
        }
    }, error = function(e) list(error = conditionMessage(e)))
    text <- as.character(jsonlite::toJSON(answer, auto_unbox = TRUE))
    IRdisplay::publish_mimebundle(structure(list(text), names = answer_type))
}
