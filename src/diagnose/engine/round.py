"""The one round: build dataset → train → embed → kernel → select. Simulations, projects and `Loop` all use it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from diagnose.data.dataset import Corpus, KnownLabels
from diagnose.data.images import Images
from diagnose.engine.blobs import Ref
from diagnose.engine.cache import Pixels
from diagnose.engine.runner import Runner
from diagnose.engine.steps.curve import Folded, learning_curve
from diagnose.engine.steps.dataset import build_dataset
from diagnose.engine.steps.embedding import embed, evaluate
from diagnose.engine.steps.features import extract_features
from diagnose.engine.steps.gate import fit_gate
from diagnose.engine.steps.masks import MaskItems, train_masks
from diagnose.engine.steps.selection import StrategyChoice, build_kernel, select
from diagnose.engine.steps.train import train
from diagnose.evaluation.folds import patient_folds
from diagnose.learning.encoders.weights import Pretrained
from diagnose.learning.fitting import resolve_precision
from diagnose.learning.head import ClassificationWithOod
from diagnose.learning.mask_settings import MaskSettings
from diagnose.learning.settings import LearnerSettings
from diagnose.selection.rounds import FROM_MODEL
from diagnose.selection.strategy import Need


@dataclass(frozen=True)
class Fitted:
    dataset: Ref
    model: Ref
    unlabeled: Ref | None = None  # the pool images that the learner was given


def fit_masks(
    run: Runner,
    settings: MaskSettings,
    labeled: MaskItems,
    pool: MaskItems,
    *,
    seed: int,
) -> Ref:
    settings = settings.changed(precision=resolve_precision(settings.precision, run.workspace.device))
    pretrained = None
    if settings.pretrained and not labeled.is_volumes:
        pretrained = Pretrained.find(settings.encoder_name, settings.input_size, run.machine.weights_dir)
    used = None if settings.objective == "supervised" else pool
    return run(train_masks, settings, labeled=labeled, pool=used, pretrained=pretrained, seed=seed)


class Pipeline:
    """What can be done in any round on one corpus, with one learner."""

    def __init__(
        self,
        run: Runner,
        images: Images,
        corpus: Ref,
        *,
        task: ClassificationWithOod,
        learner: LearnerSettings,
        seed: int,
    ) -> None:
        self.run, self.images, self.corpus, self.task, self.seed = run, images, corpus, task, seed
        self.learner = learner.changed(precision=resolve_precision(learner.precision, run.workspace.device))
        self.ids = corpus.part("ids")
        self.pixels = self._pixels(self.ids)
        self.pretrained: Pretrained | None = None
        self.features: Ref | None = None
        if learner.pretrained:
            size = learner.size(images.natural_size)
            self.pretrained = Pretrained.find(learner.encoder_name, size, run.machine.weights_dir, learner.grid)
            run.spread_features(images, run.get(self.ids, np.ndarray), self.pretrained)
            self.features = run(extract_features, self.pixels, self.ids, self.pretrained, like=None)

    def build_dataset(self, answers: Ref, fixed_query: Ref | None = None) -> Ref:
        """The labelled set L, its ID part I and its OOD part O, and the pool U."""
        return self.run(build_dataset, self.corpus, answers, fixed_query)

    def fit(self, dataset: Ref) -> Fitted:
        unlabeled = self.unlabeled(dataset) if self.learner.uses_pool else None
        return Fitted(dataset, self._train(self.learner, dataset.part("labeled"), unlabeled), unlabeled)

    def dataset_without(self, answers: KnownLabels, barred: np.ndarray) -> Ref:
        """As if the images with these ids were a test set: they are neither among the labels nor in the pool."""
        corpus = self.run.get(self.corpus, Corpus)
        withheld = barred if corpus.withheld is None else np.union1d(corpus.withheld, barred)
        others = answers.where(~np.isin(answers.ids, barred))
        return self.run(build_dataset, self.run.put(replace(corpus, withheld=withheld)), self.run.put(others), None)

    def unlabeled(self, dataset: Ref) -> Ref:
        """The ids of the pool images that a learner may use."""
        return dataset.part("pool") if self.learner.unlabeled == "all" else self.likely(dataset)

    def likely(self, dataset: Ref) -> Ref:
        """The ids of the pool's likely-ID images, by a model that needs no pool."""
        plain_model = self._train(self.learner.without_pool(), dataset.part("labeled"), None)
        return self.gate(dataset, self.embed(plain_model)).part("likely")

    def fit_masks(self, settings: MaskSettings, labeled: MaskItems, pool: MaskItems) -> Ref:
        """A network that outlines. The round's own model then only tells junk."""
        return fit_masks(self.run, settings, labeled, pool, seed=self.seed)

    def embed(self, model: Ref) -> Ref:
        """The corpus's features and logits, which are the two factors of its gradients."""
        return self.run(embed, model, self.ids, self.pixels, self.features, self.pretrained)

    def gate(self, dataset: Ref, outputs: Ref) -> Ref:
        """P(ID), on the model's own features."""
        parts = {name: outputs.optional(name) for name in ("ids", "features", "lengths")}
        return self.run(fit_gate, dataset, seed=self.seed, **parts)  # type: ignore[arg-type]

    def propose(
        self,
        fitted: Fitted,
        strategy: StrategyChoice,
        *,
        budget: int,
        seed: int,
        series_cap: int | None = None,
        is_id: Ref | None = None,
        is_first_batch: bool = False,
        doubt: Ref | None = None,
    ) -> Ref:
        """The next batch. Only what the strategy needs is computed, and only an oracle may be given `is_id`."""
        dataset = fitted.dataset
        outputs = self.embed(fitted.model) if strategy.needs & FROM_MODEL else None
        kernel = self.run(build_kernel, strategy, dataset, outputs) if strategy.has_kernel else None
        p_id = self.gate(dataset, outputs).part("p_id") if outputs and Need.P_ID in strategy.needs else None
        return self.run(
            select,
            strategy,
            dataset,
            outputs=outputs,
            kernel=kernel,
            p_id=p_id,
            is_id=is_id,
            budget=budget,
            seed=seed,
            series_cap=series_cap,
            is_first_batch=is_first_batch,
            doubt=doubt,
        )

    def evaluate(self, model: Ref, test: Ref) -> dict[str, float]:
        ids = test.part("ids")
        return self.run(evaluate, model, test, self._pixels(ids), self.features_of(ids), self.pretrained).content

    def logits(self, model: Ref, ids: np.ndarray) -> np.ndarray:
        """For any images, in the corpus or not. `ids` are sorted."""
        stored = self.run.put(ids)
        outputs = self.run(embed, model, stored, self._pixels(stored), self.features_of(stored), self.pretrained)
        return self.run.get(outputs.part("logits"), np.ndarray)

    def folds(self, answers: KnownLabels, patients: np.ndarray) -> np.ndarray:
        return patient_folds(self.task.strata(answers.targets), patients, 5 if self.learner.name == "probe" else 3)

    def fit_without(self, fold: int, answers: KnownLabels, folds: np.ndarray, unlabeled: Ref | None = None) -> Ref:
        """The model that has seen none of the `answers` in this fold."""
        return self._train(self.learner, self.run.put(answers.where(folds != fold).examples()), unlabeled)

    def cross_validate(
        self,
        pools: Mapping[int, Ref] | None,
        answers: KnownLabels,
        folds: np.ndarray,
        ids: np.ndarray,
        folds_of_ids: np.ndarray,
    ) -> np.ndarray:
        """Logits for the sorted `ids`, each from a model that saw none of the `answers` in its fold.

        `pools` has each fold's unlabelled images, for a learner that uses any.
        """
        logits = np.zeros((len(ids), self.task.outputs), np.float32)
        for fold in np.unique(folds_of_ids).tolist():
            self.run.stage = f"fold {fold + 1}"
            model = self.fit_without(fold, answers, folds, pools[fold] if pools else None)
            logits[folds_of_ids == fold] = self.logits(model, ids)[folds_of_ids == fold]
        self.run.stage = ""
        return logits

    def learning_curve(self, labeled: Folded, scored: Folded) -> np.ndarray | None:
        """The hits of probes on parts of the labels. A learner without pretrained features has none."""
        scoring = self.run.put(scored)
        if self.features is None or (scored_features := self.features_of(scoring.part("ids"))) is None:
            return None
        sets = {"labeled": self.run.put(labeled), "scored": scoring}
        features = {"features": self.features, "scored_features": scored_features}
        hits = self.run(learning_curve, self.task, self.learner.probe_c, **sets, **features, seed=self.seed)
        return self.run.get(hits, np.ndarray)

    def features_of(self, ids: Ref) -> Ref | None:
        """Scaled as the corpus's are."""
        if self.pretrained is None:
            return None
        return self.run(extract_features, self._pixels(ids), ids, self.pretrained, like=self.features)

    def _train(self, learner: LearnerSettings, labeled: Ref, unlabeled: Ref | None) -> Ref:
        return self.run(
            train,
            learner,
            self.task,
            labeled=labeled,
            unlabeled=unlabeled,
            pixels=self.pixels if unlabeled else self._pixels(labeled.part("ids")),
            features=self.features,
            pretrained=self.pretrained,
            seed=self.seed,
        )

    def _pixels(self, ids: Ref) -> Pixels:
        return Pixels.of(self.images, self.run.get(ids, np.ndarray))
