"""The one round that simulations and live projects share: build dataset → train → embed → kernel → select."""

from dataclasses import dataclass

from diagnose.learning.settings import LearnerSettings
from diagnose.learning.training import resolve_precision
from diagnose.learning.weights import Pretrained
from diagnose.project.store import Ref
from diagnose.selection.rounds import FROM_MODEL
from diagnose.selection.strategy import Need
from diagnose.tasks.dataset import build_dataset
from diagnose.tasks.embedding import embed
from diagnose.tasks.features import extract_features
from diagnose.tasks.gate import fit_gate
from diagnose.tasks.pixels import Pixels
from diagnose.tasks.runner import Runner
from diagnose.tasks.selection import Picker, build_kernel, select
from diagnose.tasks.spreading import spread_features
from diagnose.tasks.training import train


@dataclass(frozen=True)
class Fitted:
    dataset: Ref
    model: Ref
    unlabeled: Ref | None = None


class Rounds:
    """The steps of a round on one corpus with one learner."""

    def __init__(
        self, run: Runner, pixels: Pixels, corpus: Ref, learner: LearnerSettings, class_count: int, seed: int
    ) -> None:
        self.run, self.pixels, self.corpus, self.class_count, self.seed = run, pixels, corpus, class_count, seed
        self.learner = learner.changed(precision=resolve_precision(learner.precision, run.workspace.device))
        self.pretrained: Pretrained | None = None
        self.features: Ref | None = None
        if learner.pretrained:
            size = learner.size(pixels.open(run.workspace.store).natural_size)
            self.pretrained = Pretrained.find(learner.encoder_name, size, run.machine.weights_dir, learner.grid)
            if run.machine.dask:
                spread_features(run.workspace, pixels, corpus.part("ids"), self.pretrained, run.machine)
            self.features = run(extract_features, pixels, corpus.part("ids"), self.pretrained, None)

    def features_of(self, ids: Ref) -> Ref | None:
        """For images outside the corpus, such as a test set."""
        return self.run(extract_features, self.pixels, ids, self.pretrained, self.features) if self.pretrained else None

    def fit(self, answers: Ref, fixed_query: Ref | None = None) -> Fitted:
        dataset = self.run(build_dataset, self.corpus, answers, fixed_query)
        unlabeled = self._unlabeled(dataset) if self.learner.uses_pool else None
        return Fitted(dataset, self.train(dataset.part("labeled"), unlabeled), unlabeled)

    def train(self, labeled: Ref, unlabeled: Ref | None, learner: LearnerSettings | None = None) -> Ref:
        given = self.class_count, self.pixels, self.features, self.pretrained, self.seed
        return self.run(train, learner or self.learner, labeled, unlabeled, *given)

    def _unlabeled(self, dataset: Ref) -> Ref:
        if self.learner.unlabeled == "all":
            return dataset.part("pool")
        scout = self.train(dataset.part("labeled"), None, self.learner.scout())
        return self.gate(Fitted(dataset, scout)).part("likely")

    def outputs(self, fitted: Fitted) -> Ref:
        return self.run(embed, fitted.model, self.corpus.part("ids"), self.pixels, self.features)

    def gate(self, fitted: Fitted) -> Ref:
        """P(ID), on the model's own features."""
        outputs = self.outputs(fitted)
        return self.run(fit_gate, fitted.dataset, outputs.part("ids"), outputs.part("features"), self.seed)

    def pick(
        self,
        fitted: Fitted,
        picker: Picker,
        budget: int,
        seed: int,
        *,
        series_cap: int | None = None,
        is_id: Ref | None = None,
    ) -> Ref:
        outputs = self.outputs(fitted) if picker.needs & FROM_MODEL else None
        kernel = self.run(build_kernel, picker, fitted.dataset, outputs) if Need.KERNEL in picker.needs else None
        p_id = self.gate(fitted).part("p_id") if Need.P_ID in picker.needs else None
        return self.run(select, picker, fitted.dataset, outputs, kernel, p_id, is_id, budget, seed, series_cap)
