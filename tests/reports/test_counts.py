"""Every image is in exactly one count, whatever has happened to it."""

import html
import random
from collections import Counter, defaultdict

import numpy as np
import pytest
from PIL import Image

from diagnose import Project
from diagnose.reports.project.counts import counts_line
from helpers import Clinic, edited


class Ledger:
    """What was done to a project, and the counts that follow from the rules. Each folder is a patient."""

    def __init__(self, paths, copies):
        self.present, self.copies = set(paths), copies
        self.drawn, self.answers = set(), defaultdict(dict)

    def place(self, path):
        votes = set(self.answers[path].values())
        label = min(votes - {"skip"} or votes, default=None)
        if len(votes - {"skip"}) > 1:
            return "tied"
        if label == "skip":
            return "skipped"
        if path in self.drawn:
            return {None: "test_waiting", "ood": "test_ood"}.get(label, "test")
        if path[:3] in {other[:3] for other in self.drawn}:
            return "withheld"
        return {None: "pool", "ood": "ood"}.get(label, "id")

    def counts(self):
        counts = Counter(map(self.place, self.present))
        for pair in self.copies:
            unread = sum(self.place(path) == "pool" for path in pair)
            counts.update({"spare_copies": min(unread, 1), "pool": -min(unread, 1)})
        return +counts


@pytest.mark.parametrize("seed", range(2))
def test_the_counts_are_those_of_the_rules(tmp_path, seed):
    chance, clinic = random.Random(seed), Clinic(tmp_path, size=64)
    copies = [(path, path.replace(".png", "-copy.png")) for path in chance.sample(sorted(clinic.truth)[:45], 6)]
    for path, copy in copies:
        Image.fromarray(edited(np.asarray(Image.open(clinic.images / path)), ["resized"])).save(clinic.images / copy)
    clinic.init("--patient-pattern", "{patient}/*", "--series-cap", 2, "--reads", 2, labeled=0)
    project = Project(clinic.project)
    ledger = Ledger([*clinic.truth, *(copy for _, copy in copies)], copies)

    def check():
        status = project.status()
        assert +Counter(status["counts"]) == ledger.counts()
        assert sum(status["counts"].values()) == status["images"] == len(ledger.present)
        assert sum(status["labels_per_class"].values()) == status["id"] + status["ood"]
        return status

    def answer(paths):
        first = {path: chance.choice([*clinic.classes, "ood", "ood", "skip"]) for path in paths}
        second = {path: label if chance.random() < 0.8 else "liver" for path, label in first.items()}
        for reader, labels in (("ada", first), ("bob", second)):
            project.label(labels, reader)
            for path, label in labels.items():
                ledger.answers[path][reader] = label
        check()

    assert check()["near_duplicates"] == len(copies)
    answer(chance.sample(sorted(ledger.present), 14))
    ledger.drawn = set(project.next(holdout=8)["path"])
    check()
    answer(sorted(ledger.drawn)[2:])
    answer(chance.sample(sorted(ledger.present - ledger.drawn), 12))
    copied = {path for pair in copies for path in pair}
    gone = chance.sample([path for path in sorted(ledger.present - copied) if ledger.place(path) == "id"], 2)
    for path in gone:
        (clinic.images / path).unlink()
        ledger.present.remove(path)
    batch = project.next(force=True)
    assert check()["pool_in_batch"] == len(batch)
    answer(batch["path"][:3])

    report = html.unescape(project.report().read_text())
    status = check()
    pool, _ = project.audit()
    audit = html.unescape((clinic.project / "audit/index.html").read_text())
    line = counts_line(status["counts"], len(batch) - 3, ("image", "images"))
    assert line in report and line in audit and line in clinic("status")
    assert status["counts"]["test_ood"] and sorted(status["vanished_files"]) == sorted(gone)
    assert status["model"]["labeled"] == status["id"] + status["ood"]
    assert len(pool) == status["pool"] and 0 < status["id_remaining"] <= round(pool["p_id"].sum())  # which is lenient
    assert f"About {status['id_remaining']} of" in report and f"About {status['id_remaining']} of" in audit
