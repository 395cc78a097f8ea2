# Bash completion for cellblock. Commands and flags come from --help, so they match the program.

_cellblock() {
    local program=${1/#\~/$HOME} word=$2 previous=$3 command=${COMP_WORDS[1]} words takes

    if ((COMP_CWORD == 1)); then
        words="--help --version $("$program" --help | sed -nE 's/^  ([a-z][a-z-]*) .*/\1/p')"
        mapfile -t COMPREPLY < <(compgen -W "$words" -- "$word")
        return
    fi

    # Each flag's line is cut down to: [-x, ]--name[ VALUE]
    local flags
    flags=$("$program" "$command" --help 2>/dev/null |
        sed -nE 's/^ +((-[a-z], )?--[a-z-]+( [^ ]+)?).*/\1/p')
    if [[ $previous =~ ^--?[a-z][a-z-]*$ ]]; then
        takes=$(sed -nE "/(^| )${previous}[, ]/ s/.*--[a-z-]+ ?//p" <<<"$flags")
    fi

    if [[ $takes == DIR ]]; then
        compopt -o filenames 2>/dev/null
        mapfile -t COMPREPLY < <(compgen -d -- "$word")
        return
    elif [[ $takes =~ ^[a-z|]+$ ]]; then
        words=${takes//|/ }
    elif [[ -z $takes && $word == -* ]]; then
        words=$(grep -oE -e '--[a-z-]+' <<<"$flags")
    elif [[ $previous == token && $COMP_CWORD == 2 ]]; then
        words="list create revoke"
    elif [[ $takes == ID || (-z $takes && $command == stop) ]]; then
        words=$(timeout 2 "$program" ps --quiet 2>/dev/null | grep -xE '[0-9a-z-]+')
    elif [[ -z $takes && $command =~ ^(rm|diff|apply|shell|preview)$ ]]; then
        words=$(timeout 2 "$program" ps --all --quiet 2>/dev/null | grep -xE '[0-9a-z-]+')
    fi
    mapfile -t COMPREPLY < <(compgen -W "$words" -- "$word")
}

# With no match, bash offers file names.
complete -o default -F _cellblock cellblock
