"""What release 50cd719 offered still works. Its surface is in 50cd719.json, as surface.py printed it."""

import inspect
import json
from pathlib import Path

import pytest

from released import surface

RELEASED = json.loads(Path(__file__).with_name("50cd719.json").read_text())


def accepts(function, released):
    """Whether calls written for the `released` parameters bind, and to the same names."""
    by_place, _, by_name = (part.split() for part in released.partition("*"))
    signature = inspect.signature(function)
    places = [name.rstrip("=") for name in by_place]
    names = {name.rstrip("="): None for name in by_name}
    required = {name: None for name in by_place + by_name if not name.endswith("=")}
    try:
        bound = signature.bind(*places, **names)
        signature.bind(**required)
    except TypeError:
        return False
    return all(bound.arguments.get(name) == name for name in places)


@pytest.mark.parametrize(
    "function, fits",
    [
        (lambda a, b=0, more=0, *, c=0: None, True),
        (lambda b, a=0, *, c=0: None, False),
        (lambda a, b, *, c=0: None, False),
        (lambda a, b=0: None, False),
        (lambda a, b=0, *, c=0, d: None, False),
    ],
)
def test_the_check_tells_a_break_from_an_addition(function, fits):
    assert accepts(function, "a b= * c=") == fits


def test_python_names_and_their_arguments():
    found = {name: surface.resolve(name) for name in RELEASED["python_names"]}
    callables = {name: given for name, given in RELEASED["python_names"].items() if given is not None}
    assert [name for name, given in callables.items() if not accepts(found[name], given)] == []


def test_commands_and_flags():
    present = surface.commands()
    for command, released in RELEASED["commands"].items():
        assert {part.rstrip("!") for part in released} <= {part.rstrip("!") for part in present[command]}, command
        assert {part for part in present[command] if part.endswith("!")} <= set(released), command


def test_settings_and_their_choices():
    present = surface.settings()
    for key, choices in RELEASED["settings"].items():
        assert set(choices) <= set(present[key]), key


def test_routes():
    assert set(RELEASED["routes"]) <= set(surface.routes())


def test_flows_and_deployments():
    present = surface.flows()
    for entry_point, (name, given) in RELEASED["flows"].items():
        assert present[entry_point][0] == name
        assert accepts(surface.resolve(entry_point).fn, given), entry_point
