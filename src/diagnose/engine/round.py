"""The one round: build the dataset → train → embed gradients → build the kernel → select.

Simulations and projects both run it, on either runner, and then record it in their own files.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import wraps
from pathlib import Path
from typing import Any, Self, TypeVar, cast

import numpy as np

from diagnose.base.blobs import Ref
from diagnose.base.steps import Keyed, Step
from diagnose.data.dataset import Corpus, Dataset, KnownLabels
from diagnose.data.images import Images
from diagnose.engine import steps
from diagnose.engine.cache import keyed_images
from diagnose.engine.runner import Runner
from diagnose.engine.steps.selection import SelectionRequest
from diagnose.engine.teacher import Teacher
from diagnose.imaging.ids import id_array, id_list, positions
from diagnose.learning.cases.features import PartCache
from diagnose.learning.cases.fitting import AllParts
from diagnose.learning.encoders.features import FeatureCache
from diagnose.learning.encoders.names import Pooling
from diagnose.learning.encoders.weights import Pretrained
from diagnose.learning.head import Head
from diagnose.learning.settings import LearnerSettings
from diagnose.learning.stepping import resolve_precision
from diagnose.selection.rounds import FROM_MODEL, Selection
from diagnose.selection.steering.advice import Advice
from diagnose.selection.strategy import Need

T = TypeVar("T")


def once(method: Callable[["Pipeline"], T]) -> Callable[["Pipeline"], T]:
    """Returns the method, made to keep its result in the pipeline's `results`."""

    @wraps(method)
    def remembered(pipeline: "Pipeline") -> T:
        if method.__name__ not in pipeline.results:
            pipeline.results[method.__name__] = method(pipeline)
        return cast(T, pipeline.results[method.__name__])

    return remembered


@dataclass
class Pipeline:
    """The steps of one round. Each runs once, and first runs any step whose result it takes.

    So a flow calls them all by name, and whoever wants only the model or the batch asks only for that.
    """

    run: Runner
    corpus: Ref
    answers: KnownLabels
    head: Head
    learner: LearnerSettings
    seed: int
    images: Images
    corpus_images: Keyed  # those images, known to the cache by the corpus's pixels
    pretrained: Pretrained | None = None
    features: Ref | None = None  # of the corpus, if the encoder is pretrained
    all_parts: AllParts | None = None
    fixed_query: Ref | None = None
    request: SelectionRequest | None = None  # without one, the round picks no batch
    truth: KnownLabels | None = None  # a simulation's hidden labels, which only an oracle is told
    doubts: Callable[[int], np.ndarray | None] = lambda budget: None  # on the pool, where they are not the head's
    advice: Callable[[SelectionRequest], Advice | None] = lambda request: None  # what suggestions say of the pool
    teacher: Teacher | None = None  # of a planned model that has suggestions to learn from
    results: dict[str, object] = field(default_factory=dict)

    @classmethod
    def prepare(
        cls,
        run: Runner,
        images: Images,
        corpus: Corpus,
        answers: KnownLabels,
        *,
        head: Head,
        learner: LearnerSettings,
        seed: int,
        pooling: Sequence[Pooling] = (),
        all_parts: AllParts | None = None,
        embeddings: Path | None = None,
    ) -> Self:
        """Finds the encoder and computes the corpus's features, and returns the pipeline that uses them.

        `embeddings` is the folder with a project's copies of those that its user gave.
        """
        learner = learner.changed(precision=resolve_precision(learner.precision, run.device))
        pipeline = cls(run, run.put(corpus), answers, head, learner, seed, images, keyed_images(images, corpus.ids))
        if learner.pretrained:
            size = learner.size(images.natural_size)
            pretrained = Pretrained.find(learner.encoder_name, size, run.weights_dir, learner.grid)
            pretrained = pretrained.with_embeddings(embeddings)
            pipeline.pretrained, pipeline.all_parts = replace(pretrained, pooling=tuple(pooling)), all_parts
        if pipeline.pretrained and not all_parts:
            run.spread_features(images, corpus.ids, pipeline.pretrained)
            pipeline.features = pipeline._features(pipeline.corpus.part("ids"), pipeline.corpus_images)
        return pipeline

    def changed(self, **changes: Any) -> Self:
        """Returns another round on the same features, in which no step has run yet."""
        return replace(self, **{"results": {}, **changes})

    @once
    def build_dataset(self) -> Ref:
        """Returns the `Dataset`: the labelled set L, its ID part I and its OOD part O, and the pool U."""
        return self.run(steps.build_dataset, self.corpus, self.run.put(self.answers), self.fixed_query)

    @once
    def train(self) -> Ref:
        """Returns the `Model` that is trained on L, and on the pool if the learner uses that."""
        return self._train(self.build_dataset().part("labeled"), self.unlabeled())

    def embed_gradients(self) -> Ref | None:
        """Returns the corpus's `Outputs`, if the strategy picks by them."""
        return self.outputs() if self.request and self.request.strategy.needs & FROM_MODEL else None

    @once
    def build_kernel(self) -> Ref | None:
        """Returns the blocks of similarities, if the strategy asks for any."""
        if not (self.request and self.request.strategy.has_kernel):
            return None
        dataset, outputs = self.offered(), self.embed_gradients()
        return self.run(steps.build_kernel, self.request.strategy, dataset, outputs, self.head, self.run.device)

    @once
    def select(self) -> Selection | None:
        """Returns the batch, if one is requested. Only what the strategy needs is computed for it."""
        if self.request is None:
            return None
        run, needs = self.run, self.request.strategy.needs
        doubts = self.doubts(self.request.budget) if Need.PROBABILITIES in needs else None
        advice = self.advice(self.request) if self.request.strategy.create().takes_advice else None
        is_id = None
        if self.truth and Need.TRUTH in needs:
            pool = run.get(self.offered().part("pool"), np.ndarray)
            is_id = run.put(self.truth.about(pool).on_target)
        batch = run(
            steps.select,
            self.request,
            self.offered(),
            head=self.head,
            outputs=self.embed_gradients(),
            kernel=self.build_kernel(),
            p_id=self._of_offered(self.fit_gate().part("probabilities")) if Need.P_ID in needs else None,
            is_id=is_id,
            doubt=None if doubts is None else self._of_offered(run.put(doubts)),
            device=run.device,
            advice=advice and run.put(advice),
        )
        return run.get(batch, Selection)

    @once
    def offered(self) -> Ref:
        """Returns the `Dataset` as the strategy sees it. Only here is the pool narrowed, and so not for the gate."""
        if self.request is None or self.request.among is None:
            return self.build_dataset()
        groups = None if self.request.spread is None else np.array(self.request.spread)
        dataset = self.run.get(self.build_dataset(), Dataset)
        return self.run.put(dataset.narrowed(id_array(self.request.among), groups))

    def _of_offered(self, of_pool: Ref) -> Ref:
        """Returns those of the pool's values that belong to the images which may be picked."""
        if self.offered() is self.build_dataset():
            return of_pool
        pool, offered = (self.run.get(sets.part("pool"), np.ndarray) for sets in (self.build_dataset(), self.offered()))
        return self.run.put(self.run.get(of_pool, np.ndarray)[positions(pool, offered)])

    # What the round's model makes of images.

    @once
    def outputs(self) -> Ref:
        """Returns the corpus's `Outputs`: its features and logits, which are the two factors of its gradients."""
        ids = self.corpus.part("ids")
        return self._apply(steps.embed_gradients, self.train(), ids, self.corpus_images, self.features)

    @once
    def fit_gate(self) -> Ref:
        """Returns the `GatedPool`, whose P(ID) is estimated on the model's own features."""
        return self._gate_step(steps.fit_gate)

    def cross_validate_gate(self, folds: np.ndarray) -> np.ndarray:
        """Returns each answer's p_id by a gate that saw no patient of its fold. The answers' ids must be sorted."""
        return self.run.get(self._gate_step(steps.cross_validate_gate, self.run.put(folds)), np.ndarray)

    def evaluate(self, test: Ref) -> dict[str, float]:
        """Returns a simulation's accuracy and balanced accuracy on the `Examples` of `test`."""
        model, ids = self.train(), test.part("ids")
        images = self._images(ids)
        return self._apply(steps.evaluate, model, test, images, self._features(ids, images)).content

    def outputs_of(self, ids: np.ndarray, model: Ref | None = None) -> Ref:
        """Returns the `Outputs` of the round's model, or of another, for any images. `ids` are sorted."""
        model, stored, images = model or self.train(), self.run.put(ids), keyed_images(self.images, ids)
        features = self._features(stored, images)
        return self._apply(steps.embed_gradients, model, stored, images, features, parts=self._parts(ids))

    def logits(self, ids: np.ndarray, model: Ref | None = None) -> np.ndarray:
        """Returns the logits of the round's model, or of another, for any images. `ids` are sorted."""
        return self.run.get(self.outputs_of(ids, model).part("logits"), np.ndarray)

    def features_of(self, ids: np.ndarray) -> Ref | None:
        """Returns the `Features` of any images, scaled as the corpus's are. A network from scratch has none."""
        return self._features(self.run.put(ids), keyed_images(self.images, ids))

    def unlabeled(self) -> Ref | None:
        """Returns the ids of the pool images that the learner trains on, if it uses any."""
        if not self.learner.uses_pool:
            return None
        return self.build_dataset().part("pool") if self.learner.unlabeled == "all" else self.likely()

    def likely(self) -> Ref:
        """Returns the ids of the pool's likely-ID images, by a model that needs no pool."""
        plain = self.changed(learner=self.learner.without_pool(), results={"build_dataset": self.build_dataset()})
        return plain.fit_gate().part("likely")

    # Models that have not seen some of the images.

    def without(self, barred: np.ndarray) -> Self:
        """Returns the round in which the images with these ids are neither among the labels nor in the pool."""
        corpus = self.run.get(self.corpus, Corpus)
        withheld = barred if corpus.withheld is None else np.union1d(corpus.withheld, barred)
        others = self.answers.where(~np.isin(self.answers.ids, barred))
        return self.changed(corpus=self.run.put(replace(corpus, withheld=withheld)), answers=others)

    def train_without(self, held_out: np.ndarray, unlabeled: Ref | None) -> Ref:
        """Returns the `Model` that has seen none of the answers for which `held_out` is true."""
        return self._train(self.run.put(self.answers.where(~held_out).examples()), unlabeled)

    def cross_validate(
        self, folds: np.ndarray, ids: np.ndarray, folds_of_ids: np.ndarray, pools: Mapping[int, Ref | None]
    ) -> np.ndarray:
        """Returns the logits for the sorted `ids`, each from a model that saw none of the answers in its fold.

        `folds` has each answer's fold, and `pools` each fold's unlabelled images, for a learner that uses any.
        """
        logits = np.zeros((len(ids), self.head.outputs), np.float32)
        for fold in np.unique(folds_of_ids).tolist():
            self.run.stage = f"fold {fold + 1}"
            model = self.train_without(folds == fold, pools.get(fold))
            logits[folds_of_ids == fold] = self.logits(ids, model)[folds_of_ids == fold]
        self.run.stage = ""
        return logits

    def teaching(self, labeled: Ref | None = None) -> Ref | None:
        """Returns the `Teaching` of suggestions for all answers, or for these. The others' patients go unheard."""
        labeled = labeled or self.build_dataset().part("labeled")
        return self.teacher.teaching(labeled, self.head, self.answers.ids) if self.teacher else None

    def _train(self, labeled: Ref, unlabeled: Ref | None) -> Ref:
        ids, teaching = self.run.get(labeled.part("ids"), np.ndarray), self.teaching(labeled)
        return self.run(
            steps.train,
            self.learner,
            labeled=labeled,
            head=self.head,
            images=self.corpus_images if unlabeled else self._images(labeled.part("ids")),
            features=self.features,
            pretrained=self.pretrained,
            seed=self.seed,
            device=self.run.device,
            unlabeled=unlabeled,
            patients=self._patients(ids),
            all_parts=self._all_parts_of(ids),
            parts=self._parts(ids),
            prior=teaching and teaching.optional("prior"),
        )

    def _patients(self, ids: np.ndarray) -> Ref | None:
        """Only a model that weighs its views asks who is whose."""
        if not (self.pretrained and self.pretrained.pooling):
            return None
        corpus = self.run.get(self.corpus, Corpus)
        return None if corpus.patients is None else self.run.put(corpus.patients[positions(corpus.ids, ids)])

    def _all_parts_of(self, ids: np.ndarray) -> Keyed | None:
        """Only the marks on these items count toward the key. `_parts` answers for their pixels."""
        if not self.all_parts:
            return None
        over_parts, marked = list(self.all_parts.over_parts), self.all_parts.key_parts
        key_parts = {key: list(marked[key]) for key in id_list(ids) if key in marked}
        return Keyed(replace(self.all_parts, key_parts=key_parts), [over_parts, key_parts])

    def _parts(self, ids: np.ndarray) -> Keyed | None:
        if not (self.all_parts and self.pretrained):
            return None
        cases = self.all_parts.cases
        cache = PartCache(self.run.cache.features, self.pretrained, cases, self.run.device)
        return Keyed(cache, [cache.folder.name, *map(cases.version, id_list(ids))])

    def _gate_step(self, step: Step, *arguments: Ref) -> Ref:
        parts = {name: self.outputs().optional(name) for name in ("ids", "features", "lengths")}
        patients = self.corpus.optional("patients")
        return self.run(step, self.build_dataset(), *arguments, patients=patients, seed=self.seed, **parts)

    def _apply(self, step: Step, model: Ref, examples: Ref, images: Keyed, features: Ref | None, **more: object) -> Ref:
        scratch = Keyed(self.run.cache.root, None)
        return self.run(step, model, examples, images, features, self.run.device, scratch, self.pretrained, **more)

    def _features(self, ids: Ref, images: Keyed) -> Ref | None:
        if self.pretrained is None or self.all_parts:
            return None
        shards = FeatureCache(self.run.cache.features, self.pretrained, self.images, self.run.device)
        source = Keyed(shards, [images, self.pretrained, self.run.device])
        return self.run(steps.extract_features, source, ids, like=self.features)

    def _images(self, ids: Ref) -> Keyed:
        return keyed_images(self.images, self.run.get(ids, np.ndarray))
