"""The cached steps that every problem shares. Most are a function of the library under a name."""

from diagnose.base.steps import Step
from diagnose.data import dataset, splits
from diagnose.engine.steps import evaluation, gate, selection
from diagnose.learning import learners, model, projection
from diagnose.learning.encoders import features

# The round, in its order.
build_dataset = Step("build-dataset", dataset.build_dataset, "Gathering the labels")
train = Step("train", learners.train, "Training the model")
embed_gradients = Step("embed", model.embed, "Running the model")
build_kernel = Step("build-kernel", selection.build_kernel, "Comparing the images")
select = Step("select", selection.select, "Choosing images")

# What a round needs only for some learners and strategies, or what is asked of its model.
draw_split = Step("draw-split", splits.draw_split, "Drawing the split")
extract_features = Step("extract-features", features.standardised_features, "Looking at new images")
fit_gate = Step("fit-gate", gate.fit_gate, "Telling junk from usable images")
cross_validate_gate = Step("cross-validate-gate", gate.cross_validate_gate, "Trying the gate on other patients")
evaluate = Step("evaluate", evaluation.evaluate, "Scoring the model")
lay_out = Step("lay-out", projection.lay_out, "Placing the images")
