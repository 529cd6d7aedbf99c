"""The record of a project's round: its batch, and how good the model that chose it was."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, TypedDict

from diagnose.base.errors import UserError
from diagnose.base.files import write_json
from diagnose.engine.runs import round_folder
from diagnose.project.storage.history import RECORD

if TYPE_CHECKING:
    from diagnose.problems.parts.scores import Evaluation

ROUND_FORMAT = 3
HOLDOUT, SEARCH, HUNT = "holdout", "search", "hunt"


@dataclass(frozen=True)
class Pick:
    id: str
    path: str  # as this machine knows it; the stored record has none
    reason: str
    guess: str = ""
    confidence: float | None = None
    p_id: float | None = None
    deciding: Sequence[str] = field(default_factory=list)  # the marks of the parts that moved the guess most


class SeenRecord(TypedDict):
    """The images that a round could see, besides its labels."""

    up_to: str  # all up to this id, which are a random sample
    sample: int  # how many of the pool those were
    pool: int  # and how many it had in all
    also: list[str]  # any others
    digest: str  # of the ids of all that it saw


@dataclass(frozen=True)
class RoundRecord:
    """A round exists once this is written. Its sets and its model are those from before its batch was labelled."""

    number: int
    time: str
    strategy: str  # HOLDOUT for a test batch, SEARCH for one that a person chose, and HUNT for a hunt's
    picks: list[Pick]
    labeled: int
    pool: int
    basis: str  # a digest of the labels and settings that the model was trained on
    evaluation: "Evaluation | None" = None
    id_remaining: float | None = None
    notes: list[str] = field(default_factory=list)
    narrowed: str = ""  # if columns narrowed or spread it, a digest of the items that it could pick
    has_conditions: bool = False  # and whether they did more than spread it
    # A round that was picked while the batch before it was read has these two. `State.look_ahead` takes them.
    awaited: list[str] = field(default_factory=list)  # the items of that batch that had no answer yet
    unseen: list[str] = field(default_factory=list)  # all that had one when the round opened, but not for its model
    seen: SeenRecord | None = None  # an earlier release saw all, and did not say so
    request: dict[str, object] = field(default_factory=dict)  # what was asked for, where not by the settings

    @property
    def saw_all(self) -> bool:
        return self.seen is None or self.seen["sample"] == self.seen["pool"]

    @property
    def is_narrow(self) -> bool:
        """Whether its picks were sought in one corner of the pool."""
        return self.strategy in (SEARCH, HUNT) or self.has_conditions

    @property
    def tag(self) -> str:
        return f"round-{self.number:03d}"

    @cached_property
    def lots(self) -> dict[str, float]:
        """The picks, spread evenly from 0 to 1 in a random order that is the same in every clone: that of their ids."""
        return {key: rank / len(self.picks) for rank, key in enumerate(sorted(pick.id for pick in self.picks))}

    def save(self, root: Path) -> None:
        content = asdict(self)
        for pick in content["picks"]:
            del pick["path"]
        write_json(round_folder(root, self.number) / RECORD, content | {"version": ROUND_FORMAT}, durable=True)


def read_rounds(root: Path, merged: Mapping[str, str], path_of: Callable[[str], str]) -> list[RoundRecord]:
    """Returns a project's rounds in their order. `merged` has today's id for some earlier ones."""
    records = []
    for path in root.glob(f"rounds/*/{RECORD}"):
        content = json.loads(path.read_text("utf-8"))
        version = content.pop("version", 1)
        if version > ROUND_FORMAT:
            raise UserError(f"{path} has format {version}; this release reads up to {ROUND_FORMAT}. Upgrade diagnose.")
        picks = []
        for pick in content.pop("picks"):
            key = merged.get(pick["id"], pick["id"])
            picks.append(Pick(**pick | {"id": key, "path": pick.get("path") or path_of(key)}))
        records.append(RoundRecord(**content, picks=picks))
    return sorted(records, key=lambda record: record.number)


def rounds_with_paths(root: Path) -> list[RoundRecord]:
    """Returns the rounds of format 1, whose records name files, as they are stored."""
    return [record for record in read_rounds(root, {}, lambda _: "") if any(pick.path for pick in record.picks)]
