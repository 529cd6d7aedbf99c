"""submodlib as a reference engine. It holds the whole pool×pool matrix."""

from typing import Any

import numpy as np

from diagnose.base.errors import UserError
from diagnose.selection.batch import Batch
from diagnose.selection.greedy import NO_GAIN
from diagnose.selection.kernel import Factors
from diagnose.selection.schur import not_positive_definite
from diagnose.selection.settings import SelectionSettings

MAX_POOL = 20_000


def submodlib_function(
    family: str, pool: Factors, query: Factors, private: Factors, settings: SelectionSettings
) -> Any:
    if len(pool) > MAX_POOL:
        raise UserError(f"The submodlib engine takes at most {MAX_POOL:,} images, not {len(pool):,}. Use engine torch.")
    try:
        import submodlib
    except ImportError:
        raise UserError("The submodlib engine is not installed: install the `submodlib` extra.") from None

    def block(left: Factors, right: Factors) -> np.ndarray:
        return left.similarity(right).cpu().numpy()

    sets = {"query": query, "private": private}
    arguments: dict[str, Any] = {"n": len(pool)}
    if len(query):
        arguments |= {"num_queries": len(query), "query_sijs": block(pool, query)}
        if family != "graph-cut":
            arguments["queryDiversityEta" if family == "query-facility" else "magnificationEta"] = settings.eta
    if family == "graph-cut":
        return submodlib.GraphCutMutualInformationFunction(**arguments)
    if family == "query-facility":
        return submodlib.FacilityLocationVariantMutualInformationFunction(**arguments)
    if len(private):
        arguments |= {"num_privates": len(private), "private_sijs": block(pool, private)}
        arguments["privacyHardness"] = settings.nu
    if family == "logdet":
        arguments["lambdaVal"] = settings.ridge
        for left, right in (("query", "query"), ("private", "private"), ("query", "private")):
            if len(sets[left]) and len(sets[right]):
                arguments[f"{left}_{right}_sijs"] = block(sets[left], sets[right])
    prefix = "LogDeterminant" if family == "logdet" else "FacilityLocation"
    if not len(query) and not len(private):
        plain = {"separate_rep": False} if family == "facility" else {}
        return getattr(submodlib, f"{prefix}Function")(mode="dense", sijs=block(pool, pool), **plain, **arguments)
    if len(query):
        measure = "ConditionalMutualInformation" if len(private) else "MutualInformation"
    else:
        measure = "ConditionalGain"
    return getattr(submodlib, f"{prefix}{measure}Function")(data_sijs=block(pool, pool), **arguments)


def pick_with_submodlib(
    family: str, pool: Factors, query: Factors, private: Factors, settings: SelectionSettings, batch: Batch, reason: str
) -> None:
    if len(pool) < 2:
        return
    picks = submodlib_function(family, pool, query, private, settings).maximize(
        budget=min(batch.budget, len(pool) - 1),  # submodlib refuses to take the whole pool
        optimizer="NaiveGreedy" if settings.optimizer == "exact" else "StochasticGreedy",
        epsilon=settings.epsilon,
        stopIfZeroGain=False,
        stopIfNegativeGain=False,
        show_progress=False,
    )
    for index, gain in picks:
        if not np.isfinite(gain):
            raise not_positive_definite(settings)
        if abs(gain) > NO_GAIN and batch.open[index]:
            batch.add(index, gain, reason)
