#!/bin/sh
# df goes by mountinfo, which is empty in a jail, so it must be told of the file systems.
PATH=/usr/bin:/bin previous='' named=''
for word; do
    case $previous:$word in -[Btx]:* | *:-*) ;; *) named=yes ;; esac
    previous=$word
done

[ "$named" ] || while read -r _ place _; do
    case $place in /dev/pts | /etc/* | /proc* | /sys/* | /var/cache/*) continue ;; esac
    place=$(printf %b "$place")
    [ -d "$place" ] && set -- "$@" "$place"
done </proc/mounts

{
    errors=$(df "$@" 2>&1 >&3)
    status=$?
} 3>&1
printf %s "$errors" | grep -v 'Warning: cannot read table' >&2
exit $status
