# Bash completion for dbtool and train. Commands, options and choices come from the program's own --help.
# shellcheck shell=bash

_shardline() {
    local program=${1/#\~/$HOME} word=$2 previous=${COMP_WORDS[COMP_CWORD - 1]} command=${COMP_WORDS[1]}
    local commands help candidates='' choices='[[:alnum:]_-]+(\|[[:alnum:]_-]+)+'
    commands=$("$program" --help 2>/dev/null | sed -n '/^Commands:/,/^$/s/^  \([^ ]*\).*/\1/p')

    # Bash splits --name=value into three words.
    if [[ $previous == = ]]; then
        previous=${COMP_WORDS[COMP_CWORD - 2]}
    fi
    word=${word#=}

    # The default command has the program's name.
    if [[ $command == -* ]]; then
        command=$(basename "$program" .exe)
    fi
    if grep -qxF -e "$command" <<<"$commands"; then
        help=$("$program" "$command" --help 2>/dev/null | grep '^  --')
    fi

    if [[ $word == -* ]]; then
        candidates=$(cut -d' ' -f3 <<<"${help-}")
        ((COMP_CWORD > 1)) || candidates+=' --help --version'
    elif ((COMP_CWORD == 1)); then
        candidates=$commands
    elif [[ $previous == --* && $(grep -F -e "  ${previous//_/-} " <<<"${help-}") =~ $choices ]]; then
        candidates=${BASH_REMATCH[0]//|/ }
    fi
    # With no candidates, Bash completes file names.
    mapfile -t COMPREPLY < <(compgen -W "$candidates" -- "$word" | sort -u)
}

complete -o bashdefault -o default -F _shardline dbtool train
