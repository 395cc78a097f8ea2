# Lists IRkernel's variables. The gateway evaluates this where only base R is in scope, and calls it.
function(answer_type, max_variables) {
    max_characters <- 200
    max_items <- 10
    max_depth <- 3
    # Classes whose methods come with R. Any other might run the user's code.
    trusted <- c(
        "factor", "ordered", "Date", "POSIXct", "POSIXlt", "POSIXt", "difftime", "table", "xtabs",
        "ts", "mts", "matrix", "array", "AsIs", "noquote", "hexmode", "octmode",
        "numeric_version", "package_version", "R_system_version"
    )
    # Lists beneath, but vectors to their users.
    list_vectors <- c("POSIXlt", "numeric_version")

    shorten <- function(text) {
        text <- iconv(enc2utf8(text), "UTF-8", "UTF-8", sub = "byte")
        is_long <- !is.na(text) & nchar(text) > max_characters
        ifelse(is_long, paste0(substr(text, 1, max_characters - 1), "\u2026"), text)
    }
    list_items <- function(items, total, labels = NULL) {
        if (length(labels) > 0)
            items <- ifelse(nzchar(labels), paste(shorten(labels), "=", items), items)
        paste(c(shorten(items), if (total > length(items)) "\u2026"), collapse = ", ")
    }
    first <- function(total) seq_len(min(total, max_items))
    is_vector <- function(value) {
        all(oldClass(value) %in% trusted) && (is.atomic(value) || inherits(value, list_vectors))
    }
    shape_of <- function(value) {
        if (is.data.frame(value)) return(c(.row_names_info(value, 2L), length(unclass(value))))
        if (!is.null(attr(value, "dim", exact = TRUE))) return(attr(value, "dim", exact = TRUE))
        if (is_vector(value)) return(length(value))
        if (is.atomic(value) || is.list(value)) length(unclass(value))
    }
    # as.character() stops at 15 digits, which makes 0.3 of 0.1 + 0.2.
    exact <- function(numbers) {
        vapply(numbers, function(number) {
            for (digits in 15:17) {
                text <- format(number, digits = digits, decimal.mark = ".")
                if (is.na(number) || as.numeric(text) == number) break
            }
            text
        }, "", USE.NAMES = FALSE)
    }
    # format() cuts fractions of a second short, where it should round them.
    moments <- function(times) {
        times <- as.POSIXct(times)
        microseconds <- round(unclass(times) %% 1 * 1e6)
        whole <- .POSIXct(floor(unclass(times)) + (microseconds %in% 1e6), attr(times, "tzone"))
        fraction <- sub("\\.?0*$", "", sprintf(".%06.0f", microseconds %% 1e6))
        text <- paste0(format(whole, "%Y-%m-%d %H:%M:%S"), fraction, format(whole, " %Z"))
        ifelse(is.finite(unclass(times)), text, exact(unclass(times)))
    }
    texts_of <- function(items) {
        if (is.character(items)) return(encodeString(shorten(as.vector(items)), quote = '"'))
        if (is.factor(items)) return(encodeString(shorten(as.character(items))))
        if (inherits(items, "POSIXt")) return(moments(items))
        if (inherits(items, "difftime")) return(paste(exact(unclass(items)), units(items)))
        if (is.double(items) && !inherits(items, "Date")) return(exact(unclass(items)))
        as.character(items)
    }
    preview_of <- function(value, depth = max_depth) {
        if (is.null(value)) return("NULL")
        if (is_vector(value)) {
            if (length(value) == 0) return(paste0(class(value)[1], "(0)"))
            kept <- first(length(value))
            text <- list_items(texts_of(value[kept]), length(value), names(value)[kept])
            return(if (depth < max_depth && length(value) > 1) paste0("c(", text, ")") else text)
        }
        if (is.language(value) && all(oldClass(value) == "formula"))
            return(paste(deparse(value, nlines = max_items), collapse = " "))
        labels <- attr(value, "names", exact = TRUE)
        if (is.list(value) && is.null(oldClass(value)) && depth > 0) {
            kept <- first(length(value))
            items <- vapply(value[kept], preview_of, "", depth - 1, USE.NAMES = FALSE)
            return(paste0("list(", list_items(items, length(value), labels[kept]), ")"))
        }
        if (is.list(value) && length(labels) > 0 && depth == max_depth) {
            kind <- if (is.data.frame(value)) "columns:" else "names:"
            return(paste(kind, list_items(labels[first(length(labels))], length(labels))))
        }
        paste0("<", class(value)[1], ">")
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
