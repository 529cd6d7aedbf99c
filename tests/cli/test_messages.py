"""Whatever a message or the manual advises exists."""

import ast
import re

import pytest

from helpers import ROOT, run

OF_OTHER_PROGRAMS = (
    "project/labels.py",
    "storage/git.py",
    "storage/history.py",
    "sampling/replay.py",
    "slides/slide.py",
)


def commands():
    """Each command's arguments in order, then its flags. A `!` marks what is required."""
    from typer.main import get_command

    from diagnose.cli.main import app

    found, waiting = {}, [("diagnose", get_command(app))]
    while waiting:
        name, command = waiting.pop()
        arguments = [each for each in command.params if each.param_type_name == "argument"]
        options = [each for each in command.params if each.param_type_name == "option"]
        found[name] = [f"<{place}>" + "!" * each.required for place, each in enumerate(arguments)]
        found[name] += [flag + "!" * each.required for each in options for flag in (*each.opts, *each.secondary_opts)]
        waiting += [(f"{name} {child}", each) for child, each in getattr(command, "commands", {}).items()]
    return found


def texts():
    for path in [*ROOT.glob("src/**/*.py"), *ROOT.glob("flows/*.py"), *ROOT.glob("tasks/*.py")]:
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Constant) and isinstance(node.value, str):
                yield path.as_posix(), node.value
    for path in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        yield path.as_posix(), path.read_text()


@pytest.fixture(scope="module")
def flags():
    return {name: {flag.rstrip("!") for flag in parts} for name, parts in commands().items()}


def test_every_command_that_is_named_has_the_flags_that_follow_it(flags):
    uses = [use for _, text in texts() for use in re.findall(r"(?:`|^ *)diagnose ([a-z-]+)([^`#\n]*)", text, re.M)]
    assert len(uses) > 50
    for command, rest in [use for use in uses if not use[0].startswith("-")]:
        known = set().union(*(parts for name, parts in flags.items() if name.split()[1:2] == [command]))
        assert f"diagnose {command}" in flags and set(re.findall(r"--[a-z-]+", rest)) <= known, (command, rest)


def test_every_flag_in_a_message_exists(flags):
    in_source = [text for path, text in texts() if path.endswith(".py") and not path.endswith(OF_OTHER_PROGRAMS)]
    named = {flag for text in in_source for flag in re.findall(r"--[a-z][a-z-]+", text)}
    of_pip = {"--index-url", "--force-reinstall"}
    assert named <= {"--help"}.union(of_pip, *flags.values())


def test_both_commands_that_read_labels_have_the_flags_that_refusals_advise(flags):
    readers = ("importing/plan.py", "importing/label_tables.py", "importing/matching.py", "data/tables.py")
    advised = {flag for path, text in texts() if path.endswith(readers) for flag in re.findall(r"--[a-z-]+", text)}
    assert "--skip-disagreements" in advised and advised <= flags["diagnose import"]
    assert advised - flags["diagnose init"] == {"--overrule"}  # a new project has nothing to overrule


@pytest.mark.server
def test_the_first_run_warns_of_nothing(tmp_path, scenario):
    options = [
        "--data-dir",
        tmp_path,
        "--rounds",
        0,
        "--learner",
        "scratch",
        "--encoder",
        "small",
        "--out",
        tmp_path / "out",
    ]
    result = run("diagnose", "simulate", scenario, *options, DIAGNOSE_HOME=tmp_path / "new/home", PREFECT_HOME=None)
    assert "warning" not in result.stderr.lower()
