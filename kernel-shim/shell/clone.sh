#!/bin/bash
# Runs in a new session's jail, in its home, which it makes a clone of a repository.
#
# Arguments: a URL without credentials, and a ref or "". Any credentials are in CLONE_USER and
# CLONE_PASSWORD, and are for CLONE_ORIGIN alone. sessions/session/ops/clone.c reads the status.
set -eu
url=$1 ref=$2
export GIT_ALLOW_PROTOCOL=http:https:file GIT_TERMINAL_PROMPT=0 LC_ALL=C

command -v git >/dev/null || exit 127
if [ -e .git ] || [ -L .git ]; then exit 17; fi

remote_git() {
    if [ -z "${CLONE_ORIGIN-}" ]; then
        git "$@"
    else
        # shellcheck disable=SC2016 # git's shell expands them, so that no command line has them
        git -c credential.helper= -c "credential.$CLONE_ORIGIN.helper="'!f() {
            printf "username=%s\npassword=%s\n" "$CLONE_USER" "$CLONE_PASSWORD"; }; f' "$@"
    fi
}

# The home is not empty, and a named workspace must be left as it was after a failure.
draft=$(mktemp -d .cellblock-clone.XXXXXX)
trap 'rm -rf "$draft"' EXIT
trap 'exit 143' TERM
remote_git clone --quiet --no-checkout -- "$url" "$draft"

has() { git -C "$draft" rev-parse --quiet --verify "$1^{commit}" >/dev/null; }

if [ -z "$ref" ]; then
    if has HEAD; then target=(HEAD); else target=(); fi
elif has "refs/remotes/origin/$ref" && [ "$ref" != HEAD ]; then
    target=(--track -B "$ref" "refs/remotes/origin/$ref")
elif has "$ref"; then
    target=(--detach "$ref")
else
    remote_git -C "$draft" fetch --quiet -- origin "$ref"
    target=(--detach FETCH_HEAD)
fi
unset CLONE_USER CLONE_PASSWORD

# What programs keep in a home is no part of the project.
mkdir -p "$draft/.git/info"
printf '/%s/\n' .cache .config .ipython .jupyter .local .npm >>"$draft/.git/info/exclude"
if [ ${#target[@]} -gt 0 ]; then
    git --git-dir="$draft/.git" --work-tree=. checkout --quiet --no-overwrite-ignore \
        "${target[@]}" -- || exit 17
    git -C "$draft" config cellblock.start "$(git -C "$draft" rev-parse HEAD)" # for git_changes.sh
fi
mv -T "$draft/.git" .git
