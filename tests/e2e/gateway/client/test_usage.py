"""Help, and what a slip of the hand is told."""

import re

import pytest

from support import ROOT

NOWHERE = "unix:absent.sock"


@pytest.mark.parametrize(
    "command", ["run", "exec", "ps", "stop", "rm", "diff", "apply", "cp", "shell", "preview"]
)
def test_every_flag_is_in_the_manual(cli, command):
    text = cli(command, "--help").stdout
    flags = set(re.findall(r"^  (?:-\w, |    )(--[\w-]+)", text, re.MULTILINE)) - {"--help"}
    manual = set(re.findall(r"--[\w-]+", (ROOT / "docs/command-line.md").read_text()))

    assert text.startswith(f"Usage: cellblock {command} ")
    assert "--url" in flags and flags <= manual
    assert f"\n  {command} " in cli("--help").stdout


@pytest.mark.parametrize(
    ("words", "advice"),
    [
        ("run", "give one NOTEBOOK"),
        ("run in.ipynb out.ipynb", "goes after -o"),
        ("run n.ipynb -p name", "--parameter takes NAME VALUE"),
        ("run n.ipynb --files yes", "rw, ro or none"),
        ("run n.ipynb --workspace w", "--workspace needs a server"),
        (f"run n.ipynb --url {NOWHERE} --mount .:/a", "--mount has no effect on a server"),
        ("exec -c 1 a.py", "either -c CODE or one FILE"),
        ("exec n.ipynb", "cellblock run"),
        ("exec -c 1 --timeout 5m", "a number of seconds"),
        ("exec -c 1 --limit memory_mb", "NAME=NUMBER"),
        ("exec -c 1 --env UNSET", "UNSET is not set"),
        (f"exec -c 1 --url {NOWHERE} -s 1 --profile strict", "rules out --session"),
        ("cp a b", "SESSION:PATH"),
        ("preview 7f3a http", "whole numbers"),
        ("preview --revoke 7f3a 80", "only a session"),
        ("shell 7f3a ls", "the command after --"),
        (f"stop --url {NOWHERE}", "or --all"),
        (f"stop --url {NOWHERE} --all 1", "or --all"),
    ],
)
def test_misuse_is_explained(cli, words, advice):
    assert advice in cli(*words.split(), status=2).log


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--config absent.json", "absent.json: No such file"),
        ("--mount absent:/a", "absent: No such file"),
        ("--profile absent", '"absent"'),
        ("--limit memory=1", '"memory"'),
        ("--allow-host a/b", "a/b"),
    ],
)
def test_a_bad_setting_is_named(cli, flags, cause):
    assert cause in cli("exec", "-c", "1", *flags.split(), status=125).log
