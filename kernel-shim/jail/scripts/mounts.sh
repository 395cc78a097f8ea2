#!/bin/sh
# shellcheck shell=bash
# Stands in for df, findmnt, mount and mountpoint. They go by mountinfo, which is empty in a jail,
# so each is given what /proc/mounts says.
PATH=/usr/bin:/bin

# An image without bash most likely has BusyBox, which reads /proc/mounts by itself.
if [ -z "${BASH_VERSION-}" ]; then
    [ -x /bin/bash ] && exec /bin/bash "$0" "$@"
    exec "${0##*/}" "$@"
fi

run_df() {
    local parsed options=() only='' except='' place type errors status
    parsed=$(getopt -q -o ahHiklmPTvB:t:x: -l all,local,block-size:,type:,exclude-type:,output:: \
        -l human-readable,si,inodes,portability,print-type,total,sync,no-sync -- "$@") ||
        exec df "$@"
    eval "set -- $parsed"
    while [[ $1 != -- ]]; do
        case $1 in
        -t | --type) only+=" $2 " && shift ;;
        -x | --exclude-type) except+=" $2 " && shift ;;
        -B | --block-size) options+=("$1" "$2") && shift ;;
        --output) options+=("$1${2:+=$2}") && shift ;;
        -a | --all | -l | --local) ;;
        *) options+=("$1") ;;
        esac
        shift
    done

    [[ $# == 1 ]] && while read -r _ place type _; do
        case $place in /dev/pts | /etc/* | /proc | /sys/* | /var/cache/*) continue ;; esac
        [[ $except == *" $type "* || ($only && $only != *" $type "*) ]] && continue
        printf -v place %b "${place//\\/\\0}"
        [[ -d $place ]] && set -- "$@" "$place"
    done </proc/mounts

    {
        errors=$(LC_MESSAGES=C df "${options[@]}" "$@" 2>&1 >&3)
        status=$?
    } 3>&1
    printf %s "$errors" | grep -v 'Warning: cannot read table' >&2
    return $status
}

run_findmnt() {
    exec findmnt --tab-file /proc/mounts "$@"
}

run_mount() {
    [[ $# == 0 ]] || exec mount "$@"
    while read -r source place type options _; do
        printf '%s on %b type %s (%s)\n' "$source" "${place//\\/\\0}" "$type" "$options"
    done </proc/mounts
}

run_mountpoint() {
    case $#:$1 in 1:[!-]* | 2:-q | 2:--quiet) ;; *) exec mountpoint "$@" ;; esac
    findmnt --tab-file /proc/mounts --mountpoint "${!#}" >/dev/null || exec mountpoint "$@"
    [[ $# == 2 ]] || echo "$1 is a mountpoint"
}

"run_${0##*/}" "$@"
