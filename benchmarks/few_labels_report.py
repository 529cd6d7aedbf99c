"""The tables and pictures of few_labels.py, with a function for each of its suites."""

import argparse
from collections import defaultdict
from typing import Any

import numpy as np
from ledger import print_table, save_picture

from diagnose.evaluation.intervals import paired_interval, spread
from diagnose.evaluation.metrics import gain
from diagnose.reports.studies.training_page import (
    PAPER,
    Groups,
    alignment_figure,
    convergence_figure,
    summarize_trainings,
)

Results = list[dict[str, Any]]
TITLES = {"pcam": "PCam, AUC", "retina": "RetinaMNIST, kappa", "acdc": "ACDC, Dice", "skin": "Skin, AUC"}


def methods(results: Results, options: argparse.Namespace) -> None:
    tasks = by_task(results)
    rows = []
    for task, groups in tasks.items():
        _, paper = PAPER[first_run(groups)["score"]]
        for budget, (without, with_vat) in paper.items():
            cells = [scores(groups[method, budget]) for method in ("baseline", "vat")]
            ours = over(groups["vat", budget], groups["baseline", budget])
            rows.append([TITLES[task], budget, *cells, ours, gain(with_vat - without, None, None)])
    print_table(["Task", "Labels", "Baseline", "VAT", "VAT's gain", "The paper's"], rows)

    columns = [at_smallest_budget(groups) for groups in tasks.values()]
    rows = [
        [f"`{method}`", *(over(column.get(method, {}), column["baseline"]) for column in columns)]
        for method in columns[0]
        if method != "baseline"
    ]
    rows.append(["`vat`, over `control`", *(over(column["vat"], column["control"]) for column in columns)])
    print_table(["Gain over the baseline", *map(TITLES.get, tasks)], rows)
    print_convergence(results)
    for task, groups in tasks.items():
        pair = {key: runs for key, runs in groups.items() if key[0] in ("baseline", "vat")}
        save_picture(convergence_figure(pair, first_run(groups)["score"]), f"convergence-{task}", options)


def shift(results: Results, options: argparse.Namespace) -> None:
    (groups,) = by_task(results).values()
    runs = at_smallest_budget(groups)
    rows = [
        [f"`{method}`", scores(seeds), "" if method == "baseline" else over(seeds, runs["baseline"])]
        for method, seeds in runs.items()
    ]
    print_table(["Method", "AUC on the other centres", "Gain over the baseline"], rows)
    print_convergence(results)
    save_picture(alignment_figure(groups), "alignment-skin", options)


def defaults(results: Results, _: argparse.Namespace) -> None:
    rows = []
    for task, groups in by_task(results).items():
        for row in summarize_trainings(groups):
            runs = groups[row.method, row.labeled]
            cells = [TITLES[task], row.labeled, scores(runs)]
            if row.probe is None:
                rows.append([*cells, "", "", ""])
                continue
            probes = {seed: {"test_score": run["probe_test_score"]} for seed, run in runs.items()}
            worst = min(run["test_score"] - run["probe_test_score"] for run in runs.values())
            rows.append([*cells, scores(probes), over(runs, probes), gain(worst, None, None)])
    print_table(["Task", "Labels", "`diagnose train`", "Its probe", "Gain", "In the worst seed"], rows)
    print_convergence(results)


def tune(results: Results, _: argparse.Namespace) -> None:
    runs: dict[str, dict[str, dict[int, Any]]] = defaultdict(lambda: defaultdict(dict))
    for result in results:
        runs[variant_name(result)][result["task"]][result["seed"]] = result["metrics"]
    baseline = runs.pop("baseline")
    rows = [[name, *(over(tasks[task], baseline[task]) for task in baseline)] for name, tasks in runs.items()]
    print_table(["VAT's gain with", *map(TITLES.get, baseline)], rows)
    print_convergence(results)


def variant_name(result: dict[str, Any]) -> str:
    if "lambdas" not in result:
        return result["method"]
    return ", ".join([f"λ = {result['lambdas'][0]:g}", *(f"`{setting}`" for setting in result.get("regimen", {}))])


def by_task(results: Results) -> dict[str, Groups]:
    tasks: dict[str, Groups] = defaultdict(lambda: defaultdict(dict))
    for result in results:
        checks = zip(*result["curve"].values(), strict=True)
        run = result["metrics"] | {"curve": [dict(zip(result["curve"], check, strict=True)) for check in checks]}
        tasks[result["task"]][result["method"], run["labeled"]][result["seed"]] = run
    return tasks


def first_run(groups: Groups) -> dict[str, Any]:
    return next(run for runs in groups.values() for run in runs.values())


def at_smallest_budget(groups: Groups) -> dict[str, dict[int, Any]]:
    smallest = min(budget for _, budget in groups)
    return {method: runs for (method, budget), runs in groups.items() if budget == smallest or method == "all-labels"}


def scores(runs: dict[int, Any]) -> str:
    if not runs:  # with --saved, before the first has finished
        return ""
    values = np.array([run["test_score"] for run in runs.values()])
    return f"{values.mean():.3f}" + (f" ± {spread(values):.3f}" if len(values) > 1 else "")


def over(runs: dict[int, Any], rivals: dict[int, Any]) -> str:
    """The mean gain over the seeds that both have, with its 95% interval."""
    gaps = np.array([run["test_score"] - rivals[seed]["test_score"] for seed, run in runs.items() if seed in rivals])
    return gain(gaps.mean(), *paired_interval(gaps)) if len(gaps) else ""


def print_convergence(results: Results) -> None:
    converged, steps = zip(*((each["metrics"]["converged"], each["metrics"]["steps"]) for each in results), strict=True)
    print(f"{sum(converged)} of {len(results)} runs stopped improving, after {min(steps):,} to {max(steps):,} steps.")
    print(f"{sum(each['metrics'].get('diverged', False) for each in results)} diverged, and kept their best weights.")
