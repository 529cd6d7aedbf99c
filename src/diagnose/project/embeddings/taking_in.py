"""Takes a file of embeddings into a project, and keeps the project's copy in step with the file and the images."""

from pathlib import Path

from diagnose.base.errors import UserError
from diagnose.base.files import digest_json
from diagnose.base.progress import announce, warn, working
from diagnose.base.text import counted, first_few
from diagnose.learning.encoders.embeddings.files import name_of, read_embeddings, stamps_of
from diagnose.learning.encoders.embeddings.kept import KeptEmbeddings, folder_for, not_here
from diagnose.learning.encoders.embeddings.lookup import keep_embeddings
from diagnose.learning.encoders.embeddings.rows import EmbeddingRows
from diagnose.learning.encoders.names import JOIN, embeddings_in, is_file_of_embeddings, parts_of
from diagnose.learning.settings import LearnerSettings
from diagnose.project.embeddings.matching import MatchedRows, match_rows
from diagnose.project.embeddings.places import copies_root, file_of, kept_copy, known_files
from diagnose.project.folder import ProjectFolder
from diagnose.project.state import State


def without_files(folder: ProjectFolder, learner: LearnerSettings) -> LearnerSettings:
    """Returns the learner with a name in place of each file of embeddings, which this machine then remembers."""
    parts = parts_of(learner.encoder_name)
    if not any(map(is_file_of_embeddings, parts)):
        return learner
    names = [_name_for(folder, Path(part)) if is_file_of_embeddings(part) else part for part in parts]
    return learner.changed(encoder=JOIN.join(names))


def _name_for(folder: ProjectFolder, file: Path) -> str:
    """The project's own file keeps its name however it has changed, so that other clones need not be told again."""
    present = embeddings_in(folder.settings.learner.encoder_name)
    name = next((name for name in present if file_of(folder, name) == file), None) or name_of(file)
    folder.set_local(**{name: file})
    return name


def with_files(folder: ProjectFolder, encoder: str) -> str:
    """Returns the encoder as this machine's user knows it."""
    return JOIN.join(str(file_of(folder, part) or part) if embeddings_in(part) else part for part in parts_of(encoder))


def update_embeddings(state: State, encoder: str) -> None:
    """Brings the copies up to date. A clone that lacks the file can still label, so that is no fault yet."""
    for name in embeddings_in(encoder):
        if state.items and (file_of(state.folder, name) or _recognise(state.folder, name)):
            current_copy(state, name)


def _recognise(folder: ProjectFolder, name: str) -> Path | None:
    """A clone that is given the file after it has grown names it anew, and this machine has that very file."""
    file = next((file for file in known_files(folder) if name_of(file) == name), None)
    if file:
        folder.set_local(**{name: file})
    return file


def current_copy(state: State, name: str) -> KeptEmbeddings:
    """Returns the copy, which is made anew if the file or the images have changed."""
    file, kept = file_of(state.folder, name), kept_copy(state.folder, name)
    if file is None:
        raise not_here(name)
    if not file.exists():
        mend = "If it has moved, give it with `diagnose encoders PROJECT --use FILE`."
        if kept is None:
            raise UserError(f"There is no file {file}. {mend}")
        warn(f"{file} is gone, so the project's copy of its embeddings is used. {mend}")
        return kept
    source = digest_json([stamps_of(file), sorted((each.path, each.id) for each in state.files)])
    if kept and kept.record["source"] == source:
        return kept
    working("Reading the embeddings")
    rows = read_embeddings(file)
    matched = match_rows(state, file, rows)
    if not matched.keys:
        raise UserError(why_none_fits(state, file, rows, matched))
    copy = keep_embeddings(folder_for(copies_root(state.folder), name), matched.keys, matched.matrix, source)
    _tell(state, file, rows, matched)
    return copy


def why_none_fits(state: State, file: Path, rows: EmbeddingRows, matched: MatchedRows) -> str:
    if matched.empty:
        return f"The embeddings in {file} are NaN or zero for every image. Compute them again."
    path = min(item.path for item in state.items.values())
    return (
        f"No row of {file} names one of the {state.settings.reading.nouns[1]}. Its first is {rows.names[0][:200]!r}, "
        f"and theirs are like {path!r}. Save the paths from the folder of images."
    )


def _tell(state: State, file: Path, rows: EmbeddingRows, matched: MatchedRows) -> None:
    settings, width = state.settings, matched.matrix.shape[1]
    order = f", in the order of {rows.beside.name}" if rows.beside else ""
    strangers = counted(len(matched.strangers), "other row names", "other rows name")
    others = f" {strangers} none of the project's." if matched.strangers else ""
    covered = settings.counted(len(matched.keys))
    announce(f"{file.name} has embeddings of {width:,} numbers for {covered}{order}.{others}")
    for note in matched.notes:
        warn(note)
    if lacking := sorted(state.items[key].path for key in state.items.keys() - matched.keys):
        empty = f" ({matched.empty:,} with NaN or only zeros)" if matched.empty else ""
        warn(
            f"{file.name} has no embedding of {settings.counted(len(lacking))}{empty}: {first_few(lacking)}. "
            "Until it has, the project does not pick, learn from or score them."
        )
