#!/bin/sh
# Carries what a jail keeps in memory to another jail, by way of a file in the workspace:
#
#   pack FILE      /tmp and, in an unsealed jail, what changed outside it. Exits with 3 if that is
#                  nothing, and with 127 if the jail lacks the tools
#   unpack FILE
#
# sessions/session/scratch.c runs it. kernel-shim/jail/layer.c makes the layer.
# shellcheck disable=SC2016,SC2185
set -u
PATH=/usr/local/bin:/usr/bin:/bin
step=$1 file=/home/user/$2 layer=/run/cellblock-layer
removed=./tmp/.cellblock-removed replaced=./tmp/.cellblock-replaced
cd / || exit

# Reads a line of /proc/mounts into `place` and `options`.
read_mount() {
    read -r _ rest _ options _ || return
    place=
    while [ "${rest#*\\}" != "$rest" ]; do
        place=$place${rest%%\\*}\\0 rest=${rest#*\\}
    done
    if [ -z "$place" ]; then
        place=$rest
    else
        place=$(printf '%b.' "$place$rest") && place=${place%.}
    fi
}

list_tmp() {
    for path in tmp/* tmp/.*; do
        case $path in
        tmp/. | tmp/.. | tmp/.ipython | tmp/.matplotlib) ;; # each kernel makes its own
        *) if [ -e "$path" ] || [ -L "$path" ]; then echo "$path"; fi ;;
        esac
    done
}

list_changes() {
    (cd $layer/upper && find . -mindepth 2 -cnewer ../since "$@" -print0)
}

# An overlay notes a removal as a device, which tar may not make.
list_names() {
    set -- -path ./tmp/.ipython -o -path ./tmp/.matplotlib
    while read_mount; do
        set -- "$@" -o -path ".$place"
    done </proc/mounts
    find ./tmp -xdev -mindepth 1 \( "$@" \) -prune -o ! -type s -print0
    [ -d $layer/since ] || return 0
    find . -xdev -mindepth 1 \( "$@" -o -path ./run -o -path ./sys -o -path ./dev -o -path ./home \) \
        -prune -o -cnewer $layer/since ! -type s -print0
    list_changes ! -type c ! -type s
}

# The names that hide all of any directory of the system's. An overlay gives one link to a directory
# in which the system's files still show.
list_replaced() {
    list_changes ! -type c ! -type d
    list_changes -type d | xargs -0 -r sh -c 'find "$@" -maxdepth 0 -links +1 -print0' find
}

# Removes those of the paths on standard input that pass the test $1, and that lie in none of the
# places that the other arguments exclude.
remove() {
    test=$1
    shift
    xargs -0 -r sh -c 'for path; do
        case $path in ./*) ;; *) continue ;; esac
        '"$test"' || continue
        for option; do
            case $option in ./*) break ;; esac
            case $path/ in "${option#--exclude=}"/*) continue 2 ;; esac
        done
        printf "%s\0" "$path"
    done' remove "$@" | xargs -0 -r rm -rf --one-file-system
}

unpack() {
    # Others were on their way out of the session that this one was copied from.
    for other in /home/user/.cellblock-scratch-*; do
        [ "$other" = "$file" ] || rm -f "$other"
    done

    # This jail may have a volume where the other had files. It hides them, and keeps its own.
    while read_mount; do
        case $options:$place in
        ro* | *:/ | *:/tmp) continue ;;
        *:/*/*) ;;
        *) [ ! -d "$layer/upper$place" ] || continue ;;
        esac
        set -- "$@" "--exclude=.$place"
    done </proc/mounts

    [ ! -d $layer/since ] || tar -x -O -f "$file" $replaced |
        remove '[ -d "$path" ] && [ ! -L "$path" ]' "$@"
    tar -x -p -f "$file" --no-overwrite-dir --xattrs --xattrs-include='user.*' \
        --anchored --no-wildcards --exclude=$replaced "$@" || return

    # These go last, since tar may need a library that the archive replaces with another.
    [ ! -f $removed ] || remove true "$@" <$removed
    rm -f $removed
}

write_archive() {
    if [ -d $layer/since ]; then
        list_changes -type c >$removed && list_replaced >$replaced || return
    fi

    # GNU tar exits with 1 if a file changed as it was read.
    (list_names) | tar -c -f "$file" --null --no-recursion --sparse --ignore-failed-read \
        --format=pax --xattrs --xattrs-include='user.*' -T -
    [ $? -le 1 ] && [ -s "$file" ] && sync "$file"
}

pack() {
    [ -d $layer/since ] || [ -n "$(list_tmp)" ] || return 3
    case $(tar --version && find --version) in
    *GNU\ tar*GNU\ find*) ;;
    *) echo "the jail has no GNU tar and find" >&2 && return 127 ;;
    esac
    find /home/user -maxdepth 1 -name '.cellblock-scratch-*' -mmin +60 -delete
    write_archive
    status=$?
    rm -f $removed $replaced
    [ "$status" = 0 ] && return
    rm -f "$file"
    return 1
}

"$step"
