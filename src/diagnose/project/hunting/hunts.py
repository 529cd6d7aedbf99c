"""The hunt that is running, as the journal of hunts tells it. Its latest line counts."""

from collections.abc import Sequence
from dataclasses import dataclass

from diagnose.problems.parts.scheme import ClassHistory
from diagnose.project.storage.records import HuntRecord


@dataclass(frozen=True)
class Hunt:
    target: str  # the class, under today's name
    after_round: int  # the latest when it began
    examples: tuple[str, ...] = ()  # the ids of items that were said to show the class. They are no labels
    pictures: tuple[str, ...] = ()  # the digests of such pictures from outside, which only one machine has


def running_hunt(journal: Sequence[HuntRecord], history: ClassHistory) -> Hunt | None:
    """A hunt follows a renaming or a merge of its class, and ends if that is dropped."""
    if not journal or not (target := target_of(journal[-1], history)):
        return None
    line = journal[-1]
    return Hunt(target, line["after_round"], tuple(line["examples"]), tuple(line["pictures"]))


def target_of(line: HuntRecord, history: ClassHistory) -> str:
    """Returns the class that a line starts to hunt, under today's name, or nothing."""
    target = history.meaning(line["target"], history.list_of(line["classes_id"], line["seq"]))
    return target if target in history.scheme.classes else ""
