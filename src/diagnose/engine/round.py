"""The one round: build the dataset → train → embed gradients → build the kernel → select.

Simulations and projects both run it, on either runner, and then record it in their own files.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from diagnose.base.blobs import Ref
from diagnose.base.steps import Keyed, Step
from diagnose.data.dataset import Corpus, KnownLabels
from diagnose.data.images import Images
from diagnose.engine import steps
from diagnose.engine.cache import keyed_images
from diagnose.engine.runner import Runner
from diagnose.engine.steps.selection import StrategyChoice
from diagnose.evaluation.patients import patient_folds
from diagnose.learning.encoders.features import FeatureCache
from diagnose.learning.encoders.weights import Pretrained
from diagnose.learning.head import Head
from diagnose.learning.settings import LearnerSettings
from diagnose.learning.stepping import resolve_precision
from diagnose.selection.rounds import FROM_MODEL
from diagnose.selection.strategy import Need


@dataclass(frozen=True)
class Fitted:
    """A round's model, and the dataset that it was trained on."""

    dataset: Ref
    model: Ref


@dataclass(frozen=True)
class Pipeline:
    """The steps of any round on one corpus, with one learner. They take and return references."""

    run: Runner
    images: Images
    corpus: Ref
    head: Head
    learner: LearnerSettings
    seed: int
    corpus_images: Keyed
    pretrained: Pretrained | None
    features: Ref | None = None  # of the corpus, if the encoder is pretrained

    @classmethod
    def prepare(
        cls,
        run: Runner,
        images: Images,
        corpus: Ref,
        *,
        head: Head,
        learner: LearnerSettings,
        seed: int,
    ) -> Self:
        """Finds the encoder and computes the corpus's features, and returns the pipeline that uses them."""
        learner = learner.changed(precision=resolve_precision(learner.precision, run.device))
        ids = run.get(corpus.part("ids"), np.ndarray)
        pretrained = None
        if learner.pretrained:
            size = learner.size(images.natural_size)
            pretrained = Pretrained.find(learner.encoder_name, size, run.weights_dir, learner.grid)
            run.spread_features(images, ids, pretrained)
        pipeline = cls(run, images, corpus, head, learner, seed, keyed_images(images, ids), pretrained)
        return replace(pipeline, features=pipeline._features(corpus.part("ids"), pipeline.corpus_images))

    def build_dataset(self, labels: Ref, fixed_query: Ref | None = None) -> Ref:
        """Returns the `Dataset`: the labelled set L, its ID part I and its OOD part O, and the pool U."""
        return self.run(steps.build_dataset, self.corpus, labels, fixed_query)

    def train(self, dataset: Ref) -> Fitted:
        """Returns the model that is trained on L, and on the pool if the learner uses that."""
        unlabeled = self.unlabeled(dataset) if self.learner.uses_pool else None
        return Fitted(dataset, self._train(self.learner, dataset.part("labeled"), unlabeled))

    def embed_gradients(self, model: Ref) -> Ref:
        """Returns the corpus's `Outputs`: its features and logits, which are the two factors of its gradients."""
        return self._apply(steps.embed_gradients, model, self.corpus.part("ids"), self.corpus_images, self.features)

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
        """Embeds the gradients, builds the kernel and selects, and returns the `Selection`.

        Only what the strategy needs is computed, and only an oracle may be given `is_id`.
        """
        run, dataset = self.run, fitted.dataset
        outputs = self.embed_gradients(fitted.model) if strategy.needs & FROM_MODEL else None
        kernel = None
        if strategy.has_kernel:
            kernel = run(steps.build_kernel, strategy, dataset, outputs, self.head, run.device)
        p_id = self.fit_gate(dataset, outputs).part("p_id") if outputs and Need.P_ID in strategy.needs else None
        return run(
            steps.select,
            strategy,
            dataset,
            head=self.head,
            outputs=outputs,
            kernel=kernel,
            p_id=p_id,
            is_id=is_id,
            doubt=doubt,
            is_first_batch=is_first_batch,
            budget=budget,
            seed=seed,
            series_cap=series_cap,
            device=run.device,
        )

    def fit_gate(self, dataset: Ref, outputs: Ref) -> Ref:
        """Returns the `GatedPool`, whose P(ID) is estimated on the model's own features."""
        parts = {name: outputs.optional(name) for name in ("ids", "features", "lengths")}
        return self.run(steps.fit_gate, dataset, seed=self.seed, **parts)

    def unlabeled(self, dataset: Ref) -> Ref:
        """Returns the ids of the pool images that the learner may use."""
        return dataset.part("pool") if self.learner.unlabeled == "all" else self.likely(dataset)

    def likely(self, dataset: Ref) -> Ref:
        """Returns the ids of the pool's likely-ID images, by a model that needs no pool."""
        plain_model = self._train(self.learner.without_pool(), dataset.part("labeled"), None)
        return self.fit_gate(dataset, self.embed_gradients(plain_model)).part("likely")

    def dataset_without(self, labels: KnownLabels, barred: np.ndarray) -> Ref:
        """Returns the `Dataset` in which the images with these ids are neither among the labels nor in the pool."""
        corpus = self.run.get(self.corpus, Corpus)
        withheld = barred if corpus.withheld is None else np.union1d(corpus.withheld, barred)
        narrowed = self.run.put(replace(corpus, withheld=withheld))
        others = self.run.put(labels.where(~np.isin(labels.ids, barred)))
        return self.run(steps.build_dataset, narrowed, others, None)

    def evaluate(self, model: Ref, test: Ref) -> dict[str, float]:
        """Returns a simulation's accuracy and balanced accuracy on the `Examples` of `test`."""
        ids = test.part("ids")
        images = self._images(ids)
        return self._apply(steps.evaluate, model, test, images, self._features(ids, images)).content

    def logits(self, model: Ref, ids: np.ndarray) -> np.ndarray:
        """Returns the model's logits for any images, in the corpus or not. `ids` are sorted."""
        stored = self.run.put(ids)
        images = self._images(stored)
        outputs = self._apply(steps.embed_gradients, model, stored, images, self._features(stored, images))
        return self.run.get(outputs.part("logits"), np.ndarray)

    def features_of(self, ids: np.ndarray) -> Ref | None:
        """Returns the `Features` of any images, scaled as the corpus's are. A network from scratch has none."""
        stored = self.run.put(ids)
        return self._features(stored, self._images(stored))

    def folds(self, labels: KnownLabels, patients: np.ndarray) -> np.ndarray:
        """Returns each label's fold. A learner that is slower than the probe gets fewer folds."""
        return patient_folds(self.head.strata(labels.targets), patients, 5 if self.learner.name == "probe" else 3)

    def train_without(self, fold: int, labels: KnownLabels, folds: np.ndarray, unlabeled: Ref | None = None) -> Ref:
        """Returns the `Model` that has seen none of the labels in this fold."""
        return self._train(self.learner, self.run.put(labels.where(folds != fold).examples()), unlabeled)

    def cross_validate(
        self,
        pools: Mapping[int, Ref] | None,
        labels: KnownLabels,
        folds: np.ndarray,
        ids: np.ndarray,
        folds_of_ids: np.ndarray,
    ) -> np.ndarray:
        """Returns the logits for the sorted `ids`, each from a model that saw none of the labels in its fold.

        `pools` has each fold's unlabelled images, for a learner that uses any.
        """
        logits = np.zeros((len(ids), self.head.outputs), np.float32)
        for fold in np.unique(folds_of_ids).tolist():
            self.run.stage = f"fold {fold + 1}"
            model = self.train_without(fold, labels, folds, pools[fold] if pools else None)
            logits[folds_of_ids == fold] = self.logits(model, ids)[folds_of_ids == fold]
        self.run.stage = ""
        return logits

    def _train(self, learner: LearnerSettings, labeled: Ref, unlabeled: Ref | None) -> Ref:
        return self.run(
            steps.train,
            learner,
            labeled=labeled,
            head=self.head,
            images=self.corpus_images if unlabeled else self._images(labeled.part("ids")),
            features=self.features,
            pretrained=self.pretrained,
            seed=self.seed,
            device=self.run.device,
            unlabeled=unlabeled,
        )

    def _apply(self, step: Step, model: Ref, examples: Ref, images: Keyed, features: Ref | None) -> Ref:
        scratch_folder = Keyed(self.run.cache.root, None)
        return self.run(step, model, examples, images, features, self.run.device, scratch_folder, self.pretrained)

    def _features(self, ids: Ref, images: Keyed) -> Ref | None:
        if self.pretrained is None:
            return None
        shards = FeatureCache(self.run.cache.features, self.pretrained, self.images, self.run.device)
        source = Keyed(shards, [images, self.pretrained, self.run.device])
        return self.run(steps.extract_features, source, ids, like=self.features)

    def _images(self, ids: Ref) -> Keyed:
        return keyed_images(self.images, self.run.get(ids, np.ndarray))
