"""`muster completion`, and the answers that its scripts and kubectl ask for.

All speak kubectl's protocol: the words so far go in, and out come a candidate a line, with a tab
before its description, and then a colon and a directive.
"""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Annotated, Any

import typer

from muster.cli.options import USUAL_NAMESPACE

COMPLETE = "__complete"
_FILES, _NO_FILES = ":0", ":4"
_PATHS = ("FILE", "DIR", "CSV", "YAML", "OUT")
_SECONDS = 3


class Shell(StrEnum):
    BASH = "bash"
    ZSH = "zsh"
    FISH = "fish"


# Candidates come from the cluster, so no script lets the shell evaluate one.
_SCRIPTS = {
    Shell.BASH: r"""
_muster() {
    local line word words=()
    # bash makes three words of --queue=vision, which mean what two would.
    for word in "${COMP_WORDS[@]:1:COMP_CWORD}"; do
        [[ $word == = ]] || words+=("$word")
    done
    [[ ${COMP_WORDS[COMP_CWORD]} == = ]] && words+=("")
    COMPREPLY=()
    while IFS= read -r line; do
        case $line in
            :0) compopt -o default 2>/dev/null ;;
            :*) ;;
            *) COMPREPLY+=("${line%%$'\t'*}") ;;
        esac
    done < <(muster __complete "${words[@]}" 2>/dev/null)
}
complete -F _muster muster
""",
    Shell.ZSH: r"""
#compdef muster
_muster() {
    local -a lines
    lines=("${(@f)$(muster __complete "${(@Q)words[2,CURRENT]}" 2>/dev/null)}")
    if [[ $lines[-1] == :0 ]]; then
        compset -P '--*='
        _files
        return
    fi
    lines=("${(@)${(@)lines[1,-2]//:/\\:}//$'\t'/:}")
    compset -P '--*='
    _describe muster lines
}
if [[ $funcstack[1] == _muster ]]; then _muster "$@"; else compdef _muster muster; fi
""",
    Shell.FISH: r"""
function __muster_complete
    set -l words (commandline -opc)
    set -l word (commandline -ct)
    set -l lines (muster __complete $words[2..] "$word" 2>/dev/null)
    set -l option (string match -r -- '^--[^=]+=' "$word")
    if test "$lines[-1]" = :0
        __fish_complete_path "$word"
    else
        string match -v -- ':*' $lines | string replace -r -- '^' "$option"
    end
end
complete -c muster -f -a '(__muster_complete)'
""",
}


def completion(shell: Annotated[Shell, typer.Argument(help="The shell to complete for.")]) -> None:
    """Print a completion script. In bash: source <(muster completion bash)"""
    typer.echo(_SCRIPTS[shell].strip())


@dataclass
class _Line:
    """What the finished words say."""

    command: Any
    options: dict[str, str] = field(default_factory=dict)
    """By the name of the parameter."""
    awaited: Any = None
    """The option whose value comes next."""
    is_past_options: bool = False

    def read(self, word: str) -> None:
        name, equals, value = word.partition("=")
        if self.awaited:
            self.options[self.awaited.name], self.awaited = word, None
        elif word == "--":
            self.is_past_options = True
        elif word in self.subcommands():
            self.command = self.command.commands[word]
        elif (option := self.option(name)) and not option.is_flag:
            self.awaited = option
            if equals:
                self.read(value)

    def subcommands(self) -> Mapping[str, Any]:
        return getattr(self.command, "commands", {})

    def parameters(self, kind: str) -> list[Any]:
        return [each for each in self.command.params if each.param_type_name == kind]

    def option(self, name: str) -> Any:
        return next((each for each in self.parameters("option") if name in each.opts), None)


def complete(root: Any, finished: Sequence[str], typed: str) -> list[str]:
    """`root` is the Click command that Typer makes, whose classes Typer keeps to itself."""
    line = _Line(root)
    for word in finished:
        line.read(word)
    name, equals, value = typed.partition("=")
    if equals and not line.awaited and line.option(name):
        line.read(name)
        typed = value
    if line.is_past_options:
        return [_FILES]
    if not line.awaited and typed.startswith("-"):
        options = line.parameters("option")
        choices = {name: it.help or "" for it in options for name in (*it.opts, *it.secondary_opts)}
        choices["--help"] = "Show the help."
    elif not line.awaited and line.subcommands():
        choices = {name: it.get_short_help_str(60) for name, it in line.subcommands().items()}
    elif parameter := line.awaited or next(iter(line.parameters("argument")), None):
        if any(word in (parameter.metavar or "") for word in _PATHS):
            return [_FILES]
        choices = dict.fromkeys(_values(line, parameter, typed), "")
    else:
        choices = {}
    matching = (name for name in choices if name.startswith(typed))
    return [*(f"{name}\t{choices[name]}".rstrip() for name in matching), _NO_FILES]


def _values(line: _Line, parameter: Any, typed: str) -> list[str]:
    if "|" in (parameter.metavar or ""):
        return list(parameter.metavar.split("|"))
    if parameter.name == "queue":
        return _names(line.options, "queue")
    if not line.awaited and line.command.name in ("cancel", "explain"):
        word, slash, _ = typed.rpartition("/")
        kind = word or line.options.get("kind", "job")
        return [f"{word}{slash}{name}" for name in _names(line.options, kind)]
    return [each.value for each in parameter.shell_complete(typer.Context(line.command), "")]


def _names(options: Mapping[str, str], kind: str) -> list[str]:
    """None, if the cluster does not tell them at once."""
    import anyio

    from muster.cluster.calls import listed
    from muster.cluster.client import connect
    from muster.cluster.credentials import CredentialSource
    from muster.cluster.kinds import read_kinds
    from muster.submission.advice import known_queues

    async def ask() -> list[str]:
        source = CredentialSource(options.get("kubeconfig"), options.get("context"))
        with anyio.fail_after(_SECONDS):
            async with connect(source) as client:
                namespace = options.get("namespace", client.namespace)
                if kind in ("queue", "queues"):
                    usual = os.environ.get("MUSTER_NAMESPACE", USUAL_NAMESPACE)
                    whose = options.get("muster_namespace", usual)
                    return [each["name"] for each in await known_queues(client, whose, namespace)]
                path = (await read_kinds(client)).named(kind).path(namespace)
                return [each["metadata"]["name"] for each in await listed(client, path)]

    try:
        return [] if "snapshot" in options else anyio.run(ask)
    except Exception:  # Whatever went wrong, a word of it would land in the line being typed.
        return []
