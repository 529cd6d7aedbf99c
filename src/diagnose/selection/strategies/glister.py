"""GLISTER-Active."""

from diagnose.selection.batch import Batch
from diagnose.selection.embedding import Embedding
from diagnose.selection.kernel import Factors
from diagnose.selection.strategy import Inputs, Kernel, Need, Strategy


class Glister(Strategy):
    """Greedy on the first-order gain in the log-likelihood of the labelled ID images, after a last-layer step on the
    picks at their predicted classes. It is linearised again after each pick (Killamsetty et al., 2021)."""

    needs = Need.GRADIENTS

    def pick(self, inputs: Inputs, batch: Batch, kernel: Kernel) -> None:
        pool, query, step = inputs.pool, inputs.query, self.settings.glister_step
        if not len(query):
            return batch.fill(batch.priority, "drawn at random, as there is no ID label", gain=0.0)
        assert query.logits is not None and pool.residuals is not None and pool.log_magnitudes is not None
        factors, log_lengths = Factors.of(pool), pool.log_lengths()
        features = query.features().double()
        logits = query.logits.double()
        while not batch.full:
            target = Embedding.from_gradients(features, logits, query.labels)
            scale = target.log_lengths().max()
            alignment = factors.combine(Factors.of(target), (target.log_lengths() - scale).exp()[:, None])[:, 0]
            gains = step * (log_lengths + scale).exp() * alignment
            index = batch.best(gains)
            batch.add(index, float(gains[index]), "training on it should help with the ID labels")
            reach = features @ pool.features(slice(index, index + 1))[0].double() + 1
            logits = logits - step * reach[:, None] * pool.residuals[index] * pool.log_magnitudes[index].exp()
