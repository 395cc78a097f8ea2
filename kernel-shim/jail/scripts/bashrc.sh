# shellcheck shell=bash
# bash_kernel's shell starts with this file's directory as its home: see sitecustomize.py. It reads
# the user's .bashrc in a way that cannot end the shell, replace it or wait for input.
HOME=$CELLBLOCK_HOME HISTFILE=$CELLBLOCK_HOME/.bash_history
unset CELLBLOCK_HOME

if [[ -f ~/.bashrc ]]; then
    alias exit=return logout=return exec=:
    # shellcheck source=/dev/null
    source ~/.bashrc </dev/null || :
    set +o errexit
    unalias exit logout exec 2>/dev/null
fi
