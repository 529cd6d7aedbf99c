"""Reads and journals the lists of classes that a project has had."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict

from diagnose.base.files import digest_json
from diagnose.problems.parts.class_history import ClassHistory, ClassList
from diagnose.project.folder import ProjectFolder
from diagnose.project.settings import ProjectSettings
from diagnose.project.storage.git import Git, GitError
from diagnose.project.storage.records import CLASSES


def read_class_history(folder: ProjectFolder, settings: ProjectSettings) -> ClassHistory:
    """Returns the journalled lists, and last that of params.yaml, which a person may have edited since."""
    recorded = {
        record["id"]: ClassList(record["id"], record["since"], record["classes"], record["renamed"], record["reused"])
        for record in folder.read(CLASSES)
    }
    lists = list(recorded.values()) or _lists_in_git(folder)
    params = folder.root / "params.yaml"
    edited = params.stat().st_mtime if params.exists() else 0
    return ClassHistory(extended(lists, edited, settings.classes, settings.renamed), settings)


def record_lists(folder: ProjectFolder, lists: Sequence[ClassList]) -> None:
    """Journals the lists that are not there yet."""
    recorded = {record["id"] for record in folder.read(CLASSES)}
    folder.append(CLASSES, (asdict(class_list) for class_list in lists if class_list.id not in recorded))


def extended(
    lists: Sequence[ClassList],
    since: float,
    classes: Sequence[str],
    renamed: Mapping[str, str],
    reused: Mapping[str, str] | None = None,
) -> list[ClassList]:
    """Returns the lists with one more, unless it is the last. Clones that make the same change give it the same id."""
    last = lists[-1] if lists else ClassList("", since, [], {})
    if lists and (last.classes, last.renamed) == (list(classes), renamed):
        return list(lists)
    list_id = "c" + digest_json([last.id, classes, renamed, reused or {}])[:12]
    return [*lists, ClassList(list_id, max(since, last.since), list(classes), dict(renamed), dict(reused or {}))]


def _lists_in_git(folder: ProjectFolder) -> list[ClassList]:
    """Returns the lists that params.yaml has had, for a project that has journalled none."""
    from diagnose.base.yaml_files import parse_yaml

    git = folder.history.git
    if not (folder.root / ".git").exists() or not git.succeeds("rev-parse", "--verify", "HEAD"):
        return []
    lists: list[ClassList] = []
    for line in git("log", "--first-parent", "--reverse", "--format=%H %ct", "--", "params.yaml").splitlines():
        commit, time = line.split()
        try:
            values = parse_yaml(git("show", f"{commit}:params.yaml"), "params.yaml")
            classes, renamed = list(values["classes"]), dict(values.get("renamed") or {})
        except (GitError, KeyError, TypeError, ValueError):  # no command ever worked with that one
            continue
        since = max(int(time), _last_answer_in(git, commit)) if lists else int(time)
        lists = extended(lists, since, classes, renamed)
    return lists


def _last_answer_in(git: Git, commit: str) -> float:
    """Returns a time just after that answer. A commit's own is in whole seconds, and may lie before what it holds."""
    try:
        matches = git("grep", "-h", "--only-matching", '"seq": [0-9]*', commit, "--", "labels")
    except GitError:
        return 0
    return (max(int(line.split()[-1]) for line in matches.splitlines()) + 1) / 1000
