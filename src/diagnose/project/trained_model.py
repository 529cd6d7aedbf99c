"""Trains and scores the model for taking home, without opening a batch."""

from dataclasses import dataclass
from functools import partial

from diagnose.engine.runner import Runner
from diagnose.evaluation.forecast import Forecast
from diagnose.problems.parts.scores import Evaluation, ScoredItems
from diagnose.problems.stored_model import StoredModel
from diagnose.project.estimates import remember_estimate, remember_scores
from diagnose.project.folder import ProjectFolder
from diagnose.project.model import ProjectModel
from diagnose.project.updating import update_project


@dataclass(frozen=True)
class TrainedModel:
    model: ProjectModel
    stored: StoredModel | None  # there is none without an ID label
    scored: ScoredItems | None
    evaluation: Evaluation | None
    forecast: Forecast | None

    @property
    def labeled(self) -> int:
        return len(self.model.state.training)

    def with_all_scores(self) -> "TrainedModel":
        """Returns the model with the scores that take long, and so were left until they are asked for."""
        if self.scored or not self.model.problem.cross_validates_slowly:
            return self
        with self.model.state.folder.locked():
            return _assessed(self.model, thorough=True)


def train_model(folder: ProjectFolder, run: Runner) -> TrainedModel:
    """Takes in what is new, and returns the model of all labels with its scores."""
    with folder.locked():
        state = run.uncached(update_project, folder)
        model = ProjectModel.fit(state, run, final=True)
        trained = _assessed(model, thorough=False)
        picking = ProjectModel.fit(state, run) if state.settings.final_learner else model
        if picking.has_id_label:  # as the audit counts them
            remember_estimate(state, picking.p_id)
    return trained


def _assessed(model: ProjectModel, *, thorough: bool) -> TrainedModel:
    state, problem, scoring = model.state, model.problem, model.state.settings.scoring
    scored = problem.scored(thorough=thorough)
    evaluation = scoring.evaluate(scored) if scored else None
    forecast = None
    if scored and scoring.score(evaluation):
        forecast = scoring.forecast(scored, len(state.training), partial(problem.learning_curve, scored))
    if evaluation and forecast:
        evaluation["gain_from_doubling"] = forecast.gain(2)
    if evaluation or not problem.cross_validates_slowly:  # or a prediction would wipe out what the last report found
        remember_scores(state, evaluation, problem.learner_name)
    return TrainedModel(model, model.stored(), scored, evaluation, forecast)
