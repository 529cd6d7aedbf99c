"""Answers that are masks. Two readers are compared by their Dice on each class.

Every command loads this module, so what reads a mask is imported when it is asked for.
"""

from diagnose.imaging.masks import BACKGROUND, IGNORE
from diagnose.problems.parts.answers import EncoderCheck, SomeSettings
from diagnose.problems.parts.drawn_answers import DrawnAnswers, with_checked_encoder
from diagnose.problems.parts.scheme import ProblemSettings

MOST_CLASSES = 254


class MaskAnswers(DrawnAnswers):
    own_settings = ("classes", "no_finding", "masks", "click_model")
    reserved_names = (BACKGROUND,)
    scored_learner = "segmentation"
    new_class_note = "The new class is unjudged in the masks so far, until a reader corrects or accepts each again."
    file_column = "mask"
    dataset_columns = (file_column, "untouched_draft", "unjudged_classes")
    round_columns = (file_column,)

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
        return settings.changed(masks=with_checked_encoder(masks, settings.learner, check, masks.input_size))

    def _overlaps(self, first: str, second: str) -> dict[str, float] | None:
        from diagnose.problems.segmentation.overlap import class_overlaps
        from diagnose.problems.segmentation.store import MaskStore

        return class_overlaps(MaskStore(self.store, self.scheme.classes, self.scheme.spellings()), first, second)
