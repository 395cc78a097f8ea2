#!/bin/sh
# A COPY step of an E2B template, in the session that builds it:
#
#   ARCHIVE SOURCE DESTINATION MODE
#
# The archive holds what SOURCE matched, under its paths in the client's folder. DESTINATION may end
# with a slash, and MODE may be empty. gateway/fronts/e2b/template_plan.c runs it.
set -eu
archive=$1 source=$2 destination=$3 mode=$4
unpacked=$(mktemp -d /home/user/.cellblock-copy-XXXXXX)
trap 'chmod -R u+rwX "$unpacked"; rm -rf "$unpacked"' EXIT

tar -x --no-same-owner -f "$archive" -C "$unpacked"
[ -z "$mode" ] || find "$unpacked" -type f -exec chmod "$mode" {} +

# A pattern stands for what it matched in the folder where it starts.
while [ ! -e "$unpacked/$source" ] && [ ! -L "$unpacked/$source" ]; do
    source=$(dirname "$source")
done

if [ -d "$unpacked/$source" ] && [ ! -L "$unpacked/$source" ]; then
    mkdir -p -- "$destination"
    cp -R -P -f -- "$unpacked/$source/." "$destination/"
else
    mkdir -p -- "$(dirname -- "${destination}x")"
    cp -P -f -- "$unpacked/$source" "$destination"
fi
