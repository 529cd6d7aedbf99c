"""Answers that are boxes. Two readers are compared by the share of each class's boxes that both have drawn.

Every command loads this module, so what reads boxes is imported when it is asked for.
"""

from functools import cached_property
from typing import TYPE_CHECKING

from diagnose.data.labels import OOD, SKIP
from diagnose.problems.parts.annotations import Annotation
from diagnose.problems.parts.answers import EncoderCheck, SomeSettings, StudioControl
from diagnose.problems.parts.drawn_answers import DrawnAnswers, with_checked_encoder
from diagnose.problems.parts.scheme import ProblemSettings

if TYPE_CHECKING:
    from diagnose.problems.detection.store import BoxStore

STUDIO_BOXES, STUDIO_VERDICT = "label", "verdict"  # the names of the controls in Label Studio
_INSTEAD = {
    "series": "Leave it out to mark each slice as a picture, or outline volumes with --task segmentation",
    "study": "Leave it out to mark each view by itself",
    "slide": "To mark a slide's tiles, give --unit tile",
}


class BoxAnswers(DrawnAnswers):
    own_settings = ("classes", "no_finding", "boxes")
    scored_learner = "detection"
    new_class_note = "The new class is unjudged on the images so far, until a reader corrects or accepts each again."
    file_column = "boxes"
    dataset_columns = (file_column, "box_count", "untouched_draft", "unjudged_classes")
    round_columns = (file_column,)

    @classmethod
    def check_settings(cls, settings: ProblemSettings) -> None:
        super().check_settings(settings)
        if settings.channels:
            raise ValueError("a box lies on one picture, so detection takes no --channels. Leave them out")
        if settings.unit in _INSTEAD:
            unit = settings.unit
            raise ValueError(f"a box lies on one picture, so detection takes no --unit {unit}. {_INSTEAD[unit]}")
        if settings.mode == "site":
            raise ValueError("detection takes only the mode ood")
        if settings.learner.name != "probe" or settings.final_learner:
            raise ValueError("in detection the learner only tells junk, and is a probe")

    @classmethod
    def initial_settings(cls, classes: list[str], no_finding: str) -> dict[str, object]:
        return super().initial_settings(classes, no_finding) | {"budget": 10}  # boxes take longer than a class

    @classmethod
    def with_checked_encoders(cls, settings: SomeSettings, check: EncoderCheck) -> SomeSettings:
        """The encoder that the user names serves for the boxes too, unless they have one of their own."""
        settings = super().with_checked_encoders(settings, check)
        return settings.changed(boxes=with_checked_encoder(settings.boxes, settings.learner, check))

    def translate(self, answer: Annotation) -> Annotation:
        """Returns the answer in today's classes. The boxes of one that was dropped stay in their file, unread."""
        gone = {name for name in answer.present if name.casefold() in self._dropped}
        if gone:
            answer = answer._replace(present=tuple(set(answer.present) - gone), absent=(*answer.absent, *gone))
        translated = super().translate(answer)
        if answer.mask and translated.mask and not translated.is_set:  # all that it judged has been dropped
            return self.with_sets(translated, (), (), self.scheme.classes)
        return translated

    def check_dropping(self) -> None:
        return

    @cached_property
    def _dropped(self) -> set[str]:
        """Former names, in lower case. One that went just as another came may have been renamed by hand."""
        lists, grown = self.history.lists, {index for _, index in self.history.added_after(0)}
        names = [{name.casefold() for name in (*each.classes, *each.renamed)} for each in lists]
        gone = (names[index - 1] - names[index] for index in range(1, len(lists)) if index not in grown)
        return set().union(*gone) - names[-1]

    @property
    def studio_controls(self) -> list[StudioControl]:
        verdicts = StudioControl("Choices", STUDIO_VERDICT, [self.scheme.no_finding, OOD, SKIP])
        return [StudioControl("RectangleLabels", STUDIO_BOXES, self.scheme.classes), verdicts]

    def cells(self, answer: Annotation) -> dict[str, str | int]:
        store = self._box_store()
        count = len(store.read(answer.mask).boxes) if answer.mask and store.holds(answer.mask) else ""
        return super().cells(answer) | {"box_count": count}

    def _box_store(self) -> "BoxStore":
        from diagnose.problems.detection.store import BoxStore

        return BoxStore(self.store, self.scheme.classes, self.scheme.spellings())

    def _overlaps(self, first: str, second: str) -> dict[str, float] | None:
        from diagnose.problems.detection.joining import class_agreements

        store = self._box_store()
        if not (store.holds(first) and store.holds(second)):
            return None
        agreements = class_agreements(store.read(first).boxes, store.read(second).boxes)
        return {self.scheme.classes[place]: share for place, share in agreements.items()}
