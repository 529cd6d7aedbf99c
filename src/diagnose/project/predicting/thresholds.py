"""What `--sensitivity` does to a model: it gives classes the thresholds that find a share of their cases."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING

from diagnose.base.errors import UserError

if TYPE_CHECKING:
    from diagnose.problems.stored_model import StoredModel

Wanted = Mapping[str, float] | Iterable[str] | str | None  # by class, or as `CLASS=SHARE`
_USELESS_SPECIFICITY = 0.1
_NO_CASES = (
    "The model of {origin} has no out-of-fold predictions, from which --sensitivity takes its threshold. Use a "
    "project's model of all labels, or export that again."
)


def parse_sensitivities(wanted: Wanted) -> dict[str, float]:
    """Returns the wanted sensitivity of each class."""
    if isinstance(wanted, Mapping):
        wanted = [f"{name}={share}" for name, share in wanted.items()]
    if isinstance(wanted, str) or not isinstance(wanted, Iterable | None):
        wanted = [str(wanted)]
    shares: dict[str, float] = {}
    for text in map(str, wanted or ()):
        name, _, number = (part.strip() for part in text.rpartition("="))
        try:
            share = float(number)
        except ValueError:
            share = 0
        if not (name and 0 < share < 1):
            raise UserError(f"--sensitivity takes a class and a share between 0 and 1, as in CLASS=0.95, not {text!r}.")
        if shares.setdefault(name, share) != share:
            raise UserError(f"--sensitivity names {name!r} twice. Give it one share.")
    return shares


def with_sensitivities(model: "StoredModel", shares: Mapping[str, float]) -> "StoredModel":
    """Returns the model whose labels find these shares of these classes."""
    if not shares:
        return model
    output = model.output
    output.check_flags(list(shares))
    if not model.case_scores:
        raise UserError(_NO_CASES.format(origin=model.origin))
    thresholds = {}
    for name, share in shares.items():
        cases = model.case_scores[name]
        rank = cases.rank_for(share)
        if rank is None:
            raise UserError(f"No threshold holds {_wish(model, name, share)}. {cases.shortfall(share)}")
        thresholds[name] = cases.thresholds[rank]
    flagging = replace(model, output=output.flagging(thresholds, shares))
    kept = [warning for warning in model.warnings if warning not in _caveats(model)]  # of an export's own thresholds
    return replace(flagging, warnings=[*kept, *_caveats(flagging)])


def threshold_lines(model: "StoredModel") -> list[str]:
    """Returns a sentence on each threshold that was chosen for a sensitivity, with what it costs."""
    output, lines = model.output, []
    for name, share in output.sensitivities.items():
        cases = model.case_scores[name]
        rank = cases.rank_for(share)
        assert rank is not None
        lines.append(
            f"For a sensitivity of {share:g}, the label is {output.flag_name(output.classes.index(name))} from a "
            f"probability of {cases.thresholds[rank]:g} on. Out of fold, that found "
            f"{len(cases.thresholds) - rank:,} of {cases.count:,} cases, at a specificity of "
            f"{cases.specificities[rank]:.0%}."
        )
    return lines


def _caveats(model: "StoredModel") -> list[str]:
    caveats = []
    for name, share in model.output.sensitivities.items():
        cases, wish = model.case_scores[name], _wish(model, name, share)
        if why := cases.caveat(share):
            caveats.append(f"There is no margin for {wish}. {why}")
        if cases.specificities[cases.rank_for(share) or 0] < _USELESS_SPECIFICITY:
            caveats.append(f"With {wish}, next to no other image is cleared. Ask for less, or improve the model.")
    return caveats


def _wish(model: "StoredModel", name: str, share: float) -> str:
    return f"a sensitivity of {share:g} for {model.output.flag_name(model.output.classes.index(name))}"
