"""Changes to a project between rounds: labels from a file, classes, and skipped images put back."""

import io
from pathlib import Path

from diagnose.errors import UserError, unknown
from diagnose.files import write
from diagnose.project.history import History
from diagnose.project.importing import (
    Imported,
    TableOptions,
    UnmatchedRows,
    apply_import,
    folder_claims,
    folder_prefix,
    label_record,
    plan_import,
    read_claims,
)
from diagnose.project.index import Index
from diagnose.project.project import Project
from diagnose.project.settings import OOD, SKIP
from diagnose.project.state import State


def import_labels(project: Project, path: Path, reader: str, options: TableOptions) -> Imported:
    claims = [] if path.is_dir() else read_claims(path, options)
    with project.locked():
        history = History(project)
        history.seal_rounds()
        history.exchange(push=False)
        if options.ignore_missing or path.is_dir():
            Index(project).scan()
        if path.is_dir():
            state = State(project)
            claims = folder_claims(state, folder_prefix(state, path))
        try:
            plan = plan_import(State(project), claims, str(path), reader, options)
        except UnmatchedRows:  # the files may be new; otherwise the images are not needed at all
            Index(project).scan()
            plan = plan_import(State(project), claims, str(path), reader, options)
        result = apply_import(State(project), plan)
        history.commit(f"Import {result.new + result.corrected} labels")
        history.exchange(pull=False)
    return result


def put_back(project: Project, names: list[str], reader: str) -> int:
    """Returns skipped images to the pool: those with these ids or paths, or else all."""
    with project.locked():
        skipped = {key: record["path"] for key, record in State(project).labels.items() if record["label"] == SKIP}
        if strangers := set(names) - skipped.keys() - set(skipped.values()):
            raise UserError(f"Not the id or path of a skipped image: {', '.join(sorted(strangers))}.")
        chosen = {key: path for key, path in skipped.items() if not names or key in names or path in names}
        project.journal("labels").append(label_record(key, "", reader, path) for key, path in chosen.items())
        History(project).commit(f"Put back {len(chosen)} skipped images")
    return len(chosen)


def edit_classes(
    project: Project, add: list[str], rename: tuple[str, str] | None, merge: tuple[str, str] | None
) -> None:
    """Labels keep the name that they were given under; `renamed` in params.yaml translates them."""
    from ruamel.yaml import YAML

    with project.locked():
        project.reload()
        classes, renamed = [*project.settings.classes, *add], dict(project.settings.renamed)
        for pair, merging in ((rename, False), (merge, True)):
            if pair is None:
                continue
            old, new = pair
            for name, valid in [(old, classes), *[(new, [*classes, OOD])] * merging]:
                if name not in valid:
                    raise unknown("class", name, valid)
            if old == new or (not merging and new in classes):
                raise UserError(f"{new!r} is a class already. Use --merge to join two different classes.")
            classes = [new if name == old else name for name in classes if not (merging and name == old)]
            moved = {former: new if now == old else now for former, now in {**renamed, old: new}.items()}
            renamed = {former: now for former, now in moved.items() if former.casefold() != now.casefold()}
        settings = project.settings.changed(classes=classes, renamed=renamed)
        editor, path, text = YAML(), project.root / "params.yaml", io.BytesIO()
        editor.preserve_quotes = True
        content = editor.load(path)  # keeps the user's comments
        content["classes"], content["renamed"] = settings.classes, settings.renamed
        editor.dump(content, text)
        write(path, text.getvalue(), durable=True)
        project.reload()
        history = History(project)
        history.commit("Change the classes")
        history.exchange()
