#!/bin/sh
# Carries what a jail keeps in memory to another jail, by way of a file in the workspace:
#
#   pack FILE      /tmp and, in an unsealed jail, what changed outside it. Exits with 3 if that is
#                  nothing
#   unpack FILE
#
# sessions/session/scratch.c runs it. kernel-shim/jail/layer.c makes the layer.
set -u
PATH=/usr/local/bin:/usr/bin:/bin
step=$1 file=/home/user/$2 layer=/run/cellblock-layer
cd / || exit

list_tmp() {
    for path in tmp/* tmp/.*; do
        case $path in
        tmp/. | tmp/.. | tmp/.ipython | tmp/.matplotlib) ;; # each kernel makes its own
        *) if [ -e "$path" ] || [ -L "$path" ]; then echo "$path"; fi ;;
        esac
    done
}

# An overlay notes a removal as a device, which tar may not make.
list_names() {
    set -- -path ./tmp/.ipython -o -path ./tmp/.matplotlib
    while read -r _ place _; do
        set -- "$@" -o -path ".$(printf '%b' "$place")"
    done </proc/mounts
    find ./tmp -xdev -mindepth 1 \( "$@" \) -prune -o ! -type s -print0
    [ -d $layer/since ] || return 0
    find . -xdev -mindepth 1 \( "$@" -o -path ./run -o -path ./sys -o -path ./dev -o -path ./home \) \
        -prune -o -cnewer $layer/since ! -type s -print0
    cd $layer/upper && find . -mindepth 2 -cnewer ../since ! -type c ! -type s -print0
}

if [ "$step" = unpack ]; then
    # Others were on their way out of the session that this one was copied from.
    for other in /home/user/.cellblock-scratch-*; do
        [ "$other" = "$file" ] || rm -f "$other"
    done
    tar -x -p -f "$file" --no-overwrite-dir --xattrs --xattrs-include='user.*' || exit
    [ ! -f tmp/.cellblock-removed ] || xargs -0 -r rm -rf <tmp/.cellblock-removed
    rm -f tmp/.cellblock-removed
    exit
fi

[ -d $layer/since ] || [ -n "$(list_tmp)" ] || exit 3
find /home/user -maxdepth 1 -name '.cellblock-scratch-*' -mmin +60 -delete
[ ! -d $layer/since ] || (cd $layer/upper && find . -type c -print0) >tmp/.cellblock-removed

# GNU tar exits with 1 if a file changed as it was read.
(list_names) | tar -c -f "$file" --null --no-recursion --sparse --ignore-failed-read \
    --format=pax --xattrs --xattrs-include='user.*' -T -
status=$?
rm -f tmp/.cellblock-removed
[ "$status" -le 1 ] && [ -s "$file" ] && sync "$file" && exit
rm -f "$file"
exit 1
