"""Answers that are masks: whether several readers' masks agree, and the label that follows where they do.

Every command loads this module, so what reads a mask is imported when it is asked for.
"""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import combinations

from diagnose.base.errors import UserError
from diagnose.data.labels import BAR
from diagnose.imaging.masks import BACKGROUND, IGNORE
from diagnose.learning.settings import LearnerSettings
from diagnose.problems.multilabel.answers import SetAnswers
from diagnose.problems.parts.annotations import DECISION, NO_READS, PLAIN, Annotation, Reads
from diagnose.problems.parts.answers import EncoderCheck, SomeSettings
from diagnose.problems.parts.label_rows import LabelRow
from diagnose.problems.parts.scheme import ProblemSettings

MOST_CLASSES = 254
DISPUTED_BELOW = 0.7  # Dice between two readers


class MaskAnswers(SetAnswers):
    own_settings = ("classes", "no_finding", "masks")
    reserved_names = (BACKGROUND,)
    scored_learner = "segmentation"
    new_class_note = "The new class is unjudged in the masks so far, until a reader corrects or accepts each again."
    dataset_columns = ("mask", "untouched_draft", "unjudged_classes")
    round_columns = ("mask",)

    @classmethod
    def check_settings(cls, settings: ProblemSettings) -> None:
        super().check_settings(settings)
        if len(settings.classes) > MOST_CLASSES or settings.mode == "site":
            raise ValueError(f"segmentation takes up to {MOST_CLASSES} classes, and the mode ood")
        if settings.unit == "study":
            raise ValueError(
                "a mask lies on one image or series, so segmentation takes no --unit study. Leave that out to outline "
                "each view by itself, or join the series of one case with --channels"
            )
        if settings.unit == "slide":
            raise ValueError("a mask cannot cover a whole slide. To outline its tiles, give --unit tile")
        if settings.learner.name != "probe" or settings.final_learner:
            raise ValueError("in segmentation the learner only tells junk, and is a probe. See the settings `masks`")

    @classmethod
    def initial_settings(cls, classes: list[str], no_finding: str) -> dict[str, object]:
        classes = [name for name in classes if name.casefold() != IGNORE]
        return super().initial_settings(classes, no_finding) | {"budget": 5}  # a mask takes minutes to draw

    @classmethod
    def with_checked_encoders(cls, settings: SomeSettings, check: EncoderCheck) -> SomeSettings:
        """The encoder that the user names serves for the masks too, unless they have one of their own."""
        settings = super().with_checked_encoders(settings, check)
        masks = settings.masks
        if settings.unit == "series" or not masks.pretrained:
            return settings
        named = masks.encoder if "encoder" in masks.model_fields_set else settings.learner.encoder
        checked = check(LearnerSettings(encoder=named or masks.encoder, input_size=masks.input_size))
        return settings.changed(masks=masks.changed(encoder=checked.encoder))

    def parse(self, row: LabelRow, ignored: set[str] | None = None) -> Annotation:
        if not row.mask:
            return super().parse(row)
        answer = self.answer_of(row.mask.classes, row.unknown)
        return answer._replace(mask=row.mask.name, draft_dice=row.draft_dice, made_for=row.made_for)

    def for_journal(self, answers: Sequence[Annotation], reads: Mapping[str, Reads]) -> list[Annotation]:
        """Returns each mask of a panel with the earlier ones that it agrees with, for a clone that lacks the files."""
        panels: dict[str, list[Annotation]] = {}
        compared = []
        for answer in answers:
            if answer.mask and answer.kind not in (PLAIN, DECISION):
                panel = panels.setdefault(answer.id, list(reads.get(answer.id, NO_READS).standing))
                others = {read.mask for read in panel if read.slot != answer.slot} - {"", answer.mask}
                agreeing = (other for other in sorted(others) if self._agree(answer.mask, other))
                answer = answer._replace(agrees_with=tuple(agreeing))
                panel.append(answer)
            compared.append(answer)
        return compared

    def _agree(self, mask: str, other: str) -> bool:
        with suppress(UserError):  # another's damaged file must not keep this answer out
            overlaps = self._overlaps(mask, other)
            return overlaps is not None and min(overlaps.values(), default=1) >= DISPUTED_BELOW
        return False

    def join(self, votes: Sequence[Annotation], reads: Reads) -> Annotation | None:
        """Returns the consensus. There is none unless, on every class, over half of those who judged it agree."""
        from diagnose.problems.segmentation.store import PANEL

        classes = self.scheme.classes
        disputes = [[self._disputed_classes(one, other) for other in votes] for one in votes]
        outvoted: set[int] = set()
        for name in {name for vote in votes for name in vote.present}:
            judges = [index for index, vote in enumerate(votes) if name in vote.named]
            allies = {judge: sum(name not in disputes[judge][other] for other in judges) for judge in judges}
            losers = {judge for judge in judges if 2 * allies[judge] <= len(judges)}
            if len(losers) == len(judges):
                return None
            outvoted |= losers
        if len({vote.unjudged(classes) for vote in votes}) > 1:
            # The background of one who never looked for a class would vote against it.
            upheld = [vote for index, vote in enumerate(votes) if index not in outvoted] or votes
            fullest = min(reversed(upheld), key=lambda vote: (len(vote.unjudged(classes)), not vote.present))
            votes = [vote for vote in upheld if vote.unjudged(classes) == fullest.unjudged(classes)]
        unjudged = {name for vote in votes for name in vote.unjudged(classes)}
        present = [name for name in classes if 2 * sum(name in vote.present for vote in votes) > len(votes)]
        partly = unjudged.intersection(name for vote in votes for name in vote.named)
        label = self.with_sets(votes[-1], present, set(classes) - unjudged, partly)
        return label._replace(mask=PANEL.join(sorted(vote.mask for vote in votes)))

    def is_disputed(self, reads: Reads) -> bool:
        drawn = [vote for vote in reads.counting(self.scheme.reads).votes if vote.mask]
        return super().is_disputed(reads) or any(self._disputed_classes(*pair) for pair in combinations(drawn, 2))

    def _disputed_classes(self, one: Annotation, other: Annotation) -> set[str]:
        """Only a class that both have judged can be disputed. Masks that cannot be compared here do not agree."""
        if one.mask == other.mask or one.mask in other.agrees_with or other.mask in one.agrees_with:
            return set()
        drawn = one.named & other.named & {*one.present, *other.present}
        overlaps = self._overlaps(one.mask, other.mask) if drawn else None
        return {name for name in drawn if overlaps is None or overlaps.get(name, 1) < DISPUTED_BELOW}

    def check_renaming(self, renamed: Mapping[str, str], reused: Mapping[str, str]) -> None:
        super().check_renaming(renamed, reused)
        if any(meant.casefold() != name for name, meant in reused.items()):
            raise UserError(f"Stored masks mean another class by {min(reused)!r}. Choose another name.")

    def cells(self, answer: Annotation) -> dict[str, str | int]:
        unjudged = BAR.join(answer.unjudged(self.scheme.classes))
        return {"mask": answer.mask, "untouched_draft": int(answer.is_untouched), "unjudged_classes": unjudged}

    def _overlaps(self, first: str, second: str) -> dict[str, float] | None:
        from diagnose.problems.segmentation.overlap import class_overlaps
        from diagnose.problems.segmentation.store import MaskStore

        return class_overlaps(MaskStore(self.store, self.scheme.classes, self.scheme.spellings()), first, second)
