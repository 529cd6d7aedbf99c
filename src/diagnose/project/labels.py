"""From the journals to the labels: the lists of classes that a project has had, each item's reads, and its label."""

from collections import Counter
from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import asdict, replace
from typing import Any

from diagnose.base.errors import UserError
from diagnose.base.files import digest_json
from diagnose.base.yaml_files import parse_yaml
from diagnose.data.tables import clean
from diagnose.problems.parts.annotations import NO_READS, Annotation, Reads
from diagnose.problems.parts.answers import AnswerRules
from diagnose.problems.parts.scheme import ClassHistory, ClassList
from diagnose.project.folder import ProjectFolder
from diagnose.project.settings import ProjectSettings
from diagnose.project.storage.git import Git, GitError
from diagnose.project.storage.records import CLASSES

SURE_ENOUGH = 0.75  # the probability at which the readers' reliability breaks a tie


def read_class_history(folder: ProjectFolder, settings: ProjectSettings) -> ClassHistory:
    """Returns the journalled lists, and last that of params.yaml, which a person may have edited since."""
    recorded = {
        record["id"]: ClassList(record["id"], record["since"], record["classes"], record["renamed"], record["reused"])
        for record in folder.read(CLASSES)
    }
    lists = list(recorded.values()) or _lists_in_git(folder)
    params = folder.root / "params.yaml"
    edited = params.stat().st_mtime if params.exists() else 0
    return ClassHistory(extended(lists, edited, settings.classes, settings.renamed, {}), settings)


def record_lists(folder: ProjectFolder, lists: Sequence[ClassList]) -> None:
    """Journals the lists that are not there yet."""
    recorded = {record["id"] for record in folder.read(CLASSES)}
    folder.append(CLASSES, (asdict(class_list) for class_list in lists if class_list.id not in recorded))


def extended(
    lists: list[ClassList], since: float, classes: list[str], renamed: dict[str, str], reused: dict[str, str]
) -> list[ClassList]:
    """Returns the lists with one more, unless it is the last. Clones that make the same change give it the same id."""
    last = lists[-1] if lists else ClassList("", since, [], {})
    if lists and (last.classes, last.renamed) == (classes, renamed):
        return lists
    list_id = "c" + digest_json([last.id, classes, renamed, reused])[:12]
    return [*lists, ClassList(list_id, max(since, last.since), classes, renamed, reused)]


def _lists_in_git(folder: ProjectFolder) -> list[ClassList]:
    """Returns the lists that params.yaml has had, for a project that has journalled none."""
    git = folder.history.git
    if not (folder.root / ".git").exists() or not git.succeeds("rev-parse", "--verify", "HEAD"):
        return []
    lists: list[ClassList] = []
    for line in git("log", "--first-parent", "--reverse", "--format=%H %ct", "--", "params.yaml").splitlines():
        commit, time = line.split()
        try:
            values: Any = parse_yaml(git("show", f"{commit}:params.yaml"), "params.yaml")
            classes, renamed = list(values["classes"]), dict(values.get("renamed") or {})
        except (GitError, KeyError, TypeError, ValueError):  # no command ever worked with that one
            continue
        since = max(int(time), _last_answer_in(git, commit)) if lists else int(time)
        lists = extended(lists, since, classes, renamed, {})
    return lists


def _last_answer_in(git: Git, commit: str) -> float:
    """Returns a time just after that answer. A commit's own is in whole seconds, and may lie before what it holds."""
    try:
        matches = git("grep", "-h", "--only-matching", '"seq": [0-9]*', commit, "--", "labels")
    except GitError:
        return 0
    return (max(int(line.split()[-1]) for line in matches.splitlines()) + 1) / 1000


def derive_reads(annotations: Iterable[Annotation], rules: AnswerRules) -> dict[str, Reads]:
    """Returns the reads of each item on which some answer stands, in today's classes. The oldest must come first."""
    by_item: dict[str, Reads] = {}
    as_given: dict[tuple[str, ...], Annotation] = {}  # by item and slot
    for annotation in annotations:
        before, slot = by_item.get(annotation.id, NO_READS), (annotation.id, *annotation.slot)
        as_given[slot] = rules.filled_in(annotation, as_given[slot]) if before.in_slot(annotation.slot) else annotation
        after = before.plus(rules.translate(as_given[slot]), rules.differ)
        if after:
            by_item[annotation.id] = after
        else:
            by_item.pop(annotation.id, None)
    for key, reads in by_item.items():
        if len(reads.standing) > 1:
            by_item[key] = replace(reads, as_given=tuple(as_given[key, *read.slot] for read in reads.standing))
    return by_item


def derive_labels(reads: Mapping[str, Reads], rules: AnswerRules, test: Container[str]) -> dict[str, Annotation]:
    """Returns the label of each item that has one. The `test` items never get an estimate, nor inform one."""
    joined = {key: rules.label(item_reads) for key, item_reads in reads.items()}
    labels = {key: label for key, label in joined.items() if label}
    if rules.scheme.consensus == "dawid-skene":
        labels |= _weighed({key: reads[key].counting(rules.scheme.reads) for key in reads if key not in test}, rules)
    if unlisted := {label.label for label in labels.values() if not rules.is_valid(label)}:
        raise UserError(
            f"Some images are labelled {min(unlisted)!r}, which params.yaml no longer lists. Put it back under "
            "classes, then use `diagnose classes` to rename or merge it."
        )
    return labels


def _weighed(reads: Mapping[str, Reads], rules: AnswerRules) -> dict[str, Annotation]:
    """Returns the likeliest of the answers in each dispute, with the readers weighed by their reliability."""
    panels = {key: reads[key].votes for key in reads if len(reads[key].votes) > 1}
    disputes = [key for key, votes in panels.items() if rules.differ(votes) and not reads[key].decision]
    if not disputes:
        return {}
    from diagnose.evaluation.agreement import dawid_skene

    chances = dawid_skene({key: {vote.reader: vote.answer for vote in votes} for key, votes in panels.items()})
    labels = {}
    for key in disputes:
        chance, likeliest = max((chance, answer) for answer, chance in chances[key].items())
        if reads[key].label() or chance >= SURE_ENOUGH:
            labels[key] = next(vote for vote in reversed(panels[key]) if vote.answer == likeliest)
    return labels


def has_majority(reads: Reads, rules: AnswerRules, to_come: int) -> bool:
    """Returns whether the label is settled or has over half of the votes, whatever the reads `to_come` say."""
    counting = reads.counting(rules.scheme.reads)
    votes = Counter(vote.answer if to_come else rules.gist(vote) for vote in counting.votes)  # a blend may yet turn
    return bool(counting.decision) or 2 * max(votes.values(), default=0) > votes.total() + to_come


def reader_name(typed: str, known: dict[str, str]) -> str:
    """Returns the name as it was spelt before, so that a stray capital makes no second reader.

    `known` has the names by their lower case, and gains this one.
    """
    name = " ".join(clean(typed).split())
    if not name:
        raise UserError("A reader's name is empty. Give one with --reader.")
    return known.setdefault(name.casefold(), name)
