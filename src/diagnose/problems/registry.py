"""The one list of problems. The commands, the forms, the manual and the contract suite all read it."""

from pkgutil import resolve_name
from typing import Annotated

from pydantic import AfterValidator, WithJsonSchema

from diagnose.base.errors import unknown
from diagnose.problems.problem import Problem

# The first is the default.
_CLASSES = [
    "diagnose.problems.classification:Classification",
    "diagnose.problems.ordinal:Ordinal",
    "diagnose.problems.multilabel:Multilabel",
    "diagnose.problems.segmentation:Segmentation",
    "diagnose.problems.regression:Regression",
    "diagnose.problems.detection:Detection",
]
PROBLEMS: dict[str, Problem] = {kind.name: kind() for kind in map(resolve_name, _CLASSES)}
DEFAULT_PROBLEM = next(iter(PROBLEMS.values()))


def problem_named(name: str) -> Problem:
    if name not in PROBLEMS:
        raise unknown("task", name, PROBLEMS)
    return PROBLEMS[name]


ProblemName = Annotated[
    str,
    AfterValidator(lambda name: problem_named(name).name),
    WithJsonSchema({"type": "string", "enum": list(PROBLEMS)}),
]
