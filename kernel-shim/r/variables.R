# Lists IRkernel's variables. The gateway evaluates this where only base R is in scope, and calls it.
function(answer_type, max_variables) {
    max_characters <- 200
    max_items <- 10
    # Classes whose methods come with R. Any other might run the user's code.
    trusted <- c("factor", "ordered", "Date", "POSIXct", "POSIXt")

    shorten <- function(text) {
        text <- iconv(enc2utf8(text), "UTF-8", "UTF-8", sub = "?")
        is_long <- !is.na(text) & nchar(text) > max_characters
        ifelse(is_long, paste0(substr(text, 1, max_characters - 1), "\u2026"), text)
    }
    list_items <- function(items, total) {
        paste(c(shorten(items), if (total > length(items)) "\u2026"), collapse = ", ")
    }
    shape_of <- function(value) {
        if (is.data.frame(value)) return(c(.row_names_info(value, 2L), length(unclass(value))))
        if (!is.null(attr(value, "dim", exact = TRUE))) return(attr(value, "dim", exact = TRUE))
        if (is.atomic(value) || is.list(value)) length(unclass(value))
    }
    preview_of <- function(value) {
        if (is.null(value)) return("NULL")
        labels <- attr(value, "names", exact = TRUE)
        if (is.list(value) && length(labels) > 0) {
            kind <- if (is.data.frame(value)) "columns:" else "names:"
            return(paste(kind, list_items(utils::head(labels, max_items), length(labels))))
        }
        if (!is.atomic(value) || !all(oldClass(value) %in% trusted))
            return(paste0("<", class(value)[1], ">"))
        items <- as.character(value[seq_len(min(length(value), max_items))])
        if (is.character(value)) items <- encodeString(shorten(items), quote = '"')
        list_items(items, length(value))
    }
    describe <- function(name) {
        if (bindingIsActive(name, globalenv()))
            return(list(name = name, type = "active binding", shape = NULL, preview = ""))
        value <- get(name, globalenv())
        shape <- shape_of(value)
        list(
            name = shorten(name),
            type = shorten(class(value)[1]),
            shape = if (!is.null(shape)) I(unname(shape)),
            preview = shorten(preview_of(value))
        )
    }

    names <- ls(globalenv())
    answer <- list(
        variables = lapply(utils::head(names, max_variables), function(name) {
            tryCatch(describe(name), error = function(e) {
                list(name = name, type = "unknown", shape = NULL, preview = "")
            })
        }),
        truncated = length(names) > max_variables
    )
    text <- as.character(jsonlite::toJSON(answer, auto_unbox = TRUE, null = "null", digits = NA))
    IRdisplay::publish_mimebundle(structure(list(text), names = answer_type))
}
