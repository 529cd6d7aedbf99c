"""Lets the labels revise a project's plan, by cross-validation over patients. The test set stays closed."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from diagnose.base.devices import gpu_gigabytes
from diagnose.base.progress import announce
from diagnose.data.dataset import Corpus
from diagnose.engine.plan_trials import PlanTrials
from diagnose.engine.round import Pipeline
from diagnose.engine.runner import Runner
from diagnose.learning.cases.fitting import AllParts
from diagnose.learning.encoders.choice import encoder_for_parts
from diagnose.learning.encoders.names import DEFAULT_PRETRAINED
from diagnose.learning.plan import Budget, Plan, TriedChange, open_changes
from diagnose.project.embeddings.places import copies_root
from diagnose.project.examples import answers_of, head_of, patients_of
from diagnose.project.pixels import SourceCases, images_at, read_view
from diagnose.project.planning.decisions import current_plan, latest_decision, plan_basis, teaching_keys
from diagnose.project.state import State
from diagnose.project.storage.git import is_on_branch
from diagnose.project.storage.records import PLANS, PlanRecord

_MEASURED = 9  # images, whose median size stands for all


def planned_pipeline(state: State, run: Runner, plan: Plan, keys: Sequence[str]) -> Pipeline:
    """Returns the pipeline that trains this plan's model on the sorted `keys`. It sees nothing of the pool."""
    answers = answers_of(state, {key: state.training[key] for key in keys})
    images, corpus = images_at(state, plan.input_size), Corpus(answers.ids, patients=patients_of(state, keys))
    learner, seed = plan.learner(state.settings.learner), state.settings.seed
    all_parts = _all_parts(state, plan, keys) if plan.over_parts else None
    return Pipeline.prepare(
        run,
        images,
        corpus,
        answers,
        head=head_of(state),
        learner=learner,
        seed=seed,
        pooling=plan.pooling,
        all_parts=all_parts,
        embeddings=copies_root(state.folder),
    )


def _all_parts(state: State, plan: Plan, keys: Sequence[str]) -> AllParts:
    cases, key_parts = SourceCases(state), {}
    for key in sorted(state.key_parts.keys() & set(keys)):
        with cases.opened(key) as case:
            key_parts[key] = case.numbers_of(state.key_parts[key])
    return AllParts(cases, plan.over_parts, key_parts)


def encode_labels_first(state: State, run: Runner) -> None:
    """Computes the plan's views of the labelled images, if the same pass of the encoder gives the pool's means too."""
    plan, keys, learner = current_plan(state), teaching_keys(state), state.settings.learner
    is_same_pass = plan and (plan.encoder, plan.input_size) == (learner.encoder_name, learner.size(0))
    if plan and keys and is_same_pass and not plan.over_parts:
        planned_pipeline(state, run, plan, keys)


def revise_plan(state: State, run: Runner, *, opens_round: bool) -> None:
    """Tries dearer plans if the labels have reached a new milestone, and journals the outcome. A plan never goes back.

    A GPU counts only for whoever opens a round, so that what `predict` answers does not depend on who asks. For the
    same reason, a plan that a GPU has decided is revised only with one.
    """
    _start_plan(state, run)
    plan, keys, decision = current_plan(state), teaching_keys(state), latest_decision(state)
    changes, slices = open_changes(state.settings.learner, state.settings.plan), state.settings.reading.pictures
    budget = Budget(gpu_gigabytes(run.device) if opens_round else 0)
    milestone = budget.milestone(len(keys), slices)
    decided = (decision["gpu_gigabytes"] > 0, decision["milestone"]) if decision else (False, 0)
    if plan is None or not (changes and milestone) or (budget.gpu_gigabytes > 0, milestone) <= decided:
        return
    keys = keys[: budget.most_pictures // slices]  # ids are digests, so the first are a random sample
    pipeline_of = partial(planned_pipeline, state, run, keys=keys)
    trials = PlanTrials(pipeline_of, patients_of(state, keys), budget, _usual_side(state, keys), slices)
    chosen = trials.best(plan, changes)
    _journal(state, chosen, budget, milestone, len(keys), trials.trials)
    if chosen != plan:
        announce(f"The labels favour a new plan for the model: {chosen}.")


def _start_plan(state: State, run: Runner) -> None:
    """Gives a model of whole cases the better encoder, where its items are small enough.

    Its pool goes by the quick one, and no CPU could afford a trial on enough labels to tell the two apart.
    """
    plan, keys, settings = current_plan(state), teaching_keys(state), state.settings
    if plan is None or not (plan.over_parts and keys) or plan.encoder != DEFAULT_PRETRAINED or latest_decision(state):
        return
    if "encoder" not in open_changes(settings.learner, settings.plan):
        return
    cases, counts = SourceCases(state), []
    for key in keys[:_MEASURED]:
        with cases.opened(key) as case:
            counts.append(case.count * settings.reading.channel_count)
    encoder, note = encoder_for_parts(int(np.median(counts)), run.weights_dir)
    _journal(state, replace(plan, encoder=encoder), Budget(), 0, 0, [])
    announce(note)


def _journal(state: State, plan: Plan, budget: Budget, milestone: int, labels: int, trials: list[TriedChange]) -> None:
    record = PlanRecord(
        id="",
        basis=plan_basis(state),
        milestone=milestone,
        labels=labels,
        gpu_gigabytes=budget.gpu_gigabytes,
        encoder=plan.encoder,
        input_size=plan.input_size,
        finetune=plan.finetune,
        trials=trials,
    )
    with state.folder.locked():
        state.folder.append(PLANS, [record])
        if is_on_branch(state.folder.root):
            state.folder.commit("Revise the plan")


def _usual_side(state: State, keys: Sequence[str]) -> int:
    views = (read_view(state.source(key), state.settings.reading) for key in keys[:_MEASURED])
    return int(np.median([max(view.shape[:2]) for view in views]))
