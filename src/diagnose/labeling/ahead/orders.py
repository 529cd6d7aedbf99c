"""What the page's server and the process that picks ahead say to each other."""

import pickle
from dataclasses import dataclass
from typing import IO, Literal

ReplyKind = Literal["began", "progress", "picked", "failed"]


@dataclass(frozen=True)
class PickingOrder:
    """Each calls off the one before it, which ends when it next reports its progress."""

    number: int
    task: Literal["load", "pick", "rest"]
    is_urgent: bool = False  # otherwise the work yields the processor to all else


@dataclass(frozen=True)
class PickingReply:
    """The `content` is the `Premises`, a text of progress, the `PreparedRound`, or why there is none."""

    number: int  # of its order
    kind: ReplyKind
    content: object = None


def send(message: PickingOrder | PickingReply, pipe: IO[bytes]) -> None:
    """The pipes join a process to its own child, and nothing that goes through them is stored."""
    pickle.dump(message, pipe)
    pipe.flush()
