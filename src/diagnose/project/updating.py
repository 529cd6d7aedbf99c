"""Brings a project up to date with its image folder and its remotes. Callers hold the project's lock."""

from collections.abc import Callable

from diagnose.base.progress import announce, warn
from diagnose.base.text import bullets, counted
from diagnose.engine.runs import round_folder
from diagnose.project.exporting.batch_files import write_batch_files
from diagnose.project.folder import ProjectFolder
from diagnose.project.state import State
from diagnose.project.storage.former_ids import keep_former_ids
from diagnose.project.storage.git import SyncError, is_on_branch
from diagnose.project.storage.index.database import describe_oddities
from diagnose.project.storage.key_sharing import require_keys, share_keys
from diagnose.project.storage.records import HOLDOUT_JOURNAL
from diagnose.project.storage.upgrading import upgrade_project


def update_project(folder: ProjectFolder, *, strict: bool = False, is_for_a_batch: bool = False) -> State:
    """Scans, pulls, tells the user what is new, and returns the state. Unmounted images stop it before any change."""
    old_problems = folder.index.problems()
    # On a new index all would be news, and `link` tells those itself.
    old_oddities = set(folder.index.oddities()) if folder.index.path.exists() else None
    scanned = folder.index.path, folder.test_images
    is_starting = not round_folder(folder.root, 1).exists()  # then `init` has only just looked at every file
    read = folder.scan(at_a_glance=is_for_a_batch and is_starting)
    state = pull(folder, strict=strict)
    if (folder.index.path, folder.test_images) != scanned:  # the remote brought other settings
        read = folder.scan()
        state = record_split(folder)
    require_keys(folder)
    state = _with_embeddings(state)
    folder.remember_paths([*state.reads, *(pick.id for pick in state.batch)])
    if read:
        announce(f"Read {counted(read, 'new or changed file')}.")
    if problems := [f"{path}: {why}" for path, why in folder.index.problems().items() if path not in old_problems]:
        warn(f"Left out {counted(len(problems), 'more file')}:\n{bullets(problems)}")
    if old_oddities is not None:
        for note in describe_oddities([odd for odd in folder.index.oddities() if odd not in old_oddities]):
            warn(note)
    if state.vanished:
        gone = counted(len(state.vanished), "labelled file has", "labelled files have")
        warn(f"{gone} vanished or been left out. No label is lost:\n{bullets(state.vanished)}")
    if unusable := sorted(state.items[key].path for key in state.unusable):
        warn(f"{state.answer_files.unusable_warning}:\n{bullets(unusable)}")
    if state.pending:
        write_batch_files(state)
    return state


def _with_embeddings(state: State) -> State:
    """Returns the state with the user's own embeddings, if it has any, as their files are now."""
    if not state.settings.learner.on_embeddings:
        return state
    from diagnose.project.embeddings.taking_in import update_embeddings  # which imports NumPy

    update_embeddings(state, state.settings.learner.encoder_name)
    return State(state.folder)


def pull(folder: ProjectFolder, *, strict: bool = False) -> State:
    """Commits what is here, and merges the remote's work. A checked-out tag is left as it is."""
    state = record_split(folder)
    if not is_on_branch(folder.root):
        return state
    folder.set_local()  # puts back its backup, or makes the first
    folder.history.seal_rounds(folder.settings.share_pixels)
    _commit(folder)
    folder.history.is_unreachable = False
    if not _exchange(folder, folder.history.pull, strict):
        return state
    state = record_split(folder)  # the remote may have brought a key
    _commit(folder)  # or what a clone with an earlier release has stored
    return state


def _commit(folder: ProjectFolder) -> None:
    upgrade_project(folder)
    folder.commit("Record labels and settings")


def publish(folder: ProjectFolder, *, strict: bool = False) -> None:
    _exchange(folder, folder.history.push, strict)


def record_split(folder: ProjectFolder) -> State:
    """Journals all that this clone knows of the test set. This also migrates format 1, which left it to each clone."""
    keep_former_ids(folder)
    folder.fix_ids()
    share_keys(folder)
    state = State(folder)
    records = list(state.split.unrecorded)
    tests, images = folder.linked("test_images"), folder.linked("images")
    if tests and images and images in tests.parents:
        inner = tests.relative_to(images).as_posix()
        if all(record.get("folder") != inner for record in folder.read(HOLDOUT_JOURNAL)):
            records.append({"id": "", "folder": inner})
    folder.append(HOLDOUT_JOURNAL, records)
    return state


def _exchange(folder: ProjectFolder, transfer: Callable[[], None], strict: bool) -> bool:
    """Unless `strict`, it heeds the `sync` setting, and a remote that fails is only reported. False if skipped."""
    if not (strict or folder.settings.sync) or not folder.history.has_remote():
        return False
    try:
        transfer()
    except SyncError as error:
        if strict:
            raise
        if not folder.history.is_unreachable:
            warn(f"Saved here, but not exchanged with the remote; `diagnose sync` tries again. {error}")
        folder.history.is_unreachable = True
    return True
