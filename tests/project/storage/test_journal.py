import json

import numpy as np
import pytest

from diagnose import UserError
from diagnose.project.storage.journal import Journal
from helpers import git


@pytest.fixture
def root(tmp_path):
    git(tmp_path, "init", "-q")
    return tmp_path


def numbers(root):
    return [record["id"] for record in Journal(root, "labels").read()]


@pytest.mark.parametrize("seed", range(5))
def test_whatever_befalls_the_working_tree_every_record_is_read_once_and_in_order(root, seed):
    random, journals, count = np.random.default_rng(seed), [Journal(root, "labels") for _ in range(2)], 0
    for _ in range(40):
        writer, size = random.integers(2), int(random.choice([1, 1, 3]))
        journals[writer].append([{"id": count + at} for at in range(size)], f"w{writer}")
        count += size
        path = root / f"labels/w{writer}.jsonl"
        harm = random.integers(6)
        if harm == 0:
            path.unlink()
        elif harm == 1:
            path.write_bytes(path.read_bytes()[: random.integers(path.stat().st_size)])
        elif harm == 2:
            path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n") * 2)
        assert [record["id"] for record in journals[1 - writer].read()] == list(range(count))
    journals[0].restore()
    lines = {line for path in root.glob("labels/*") for line in path.read_text().splitlines()}
    assert sorted(json.loads(line)["id"] for line in lines) == numbers(root) == list(range(count))


def test_a_line_cut_off_as_it_was_written_is_no_record(root):
    journal = Journal(root, "labels")
    journal.append([{"id": 0}], "w")
    with (root / ".git/diagnose/labels/w.jsonl").open("ab") as backup:
        backup.write(b'{"time": "20')
    assert numbers(root) == [0]
    journal.append([{"id": 1}], "w")
    assert numbers(root) == [0, 1]


@pytest.mark.parametrize(
    "line, message", [("<<<<<<< HEAD", "Line 2 of .* is damaged"), ('{"seq": 2, "time": "", "version": 4}', "Upgrade")]
)
def test_a_line_that_cannot_be_read_is_named_and_not_backed_up(root, line, message):
    Journal(root, "labels").append([{"id": 0}], "w")
    path = root / "labels/w.jsonl"
    whole = path.read_text()
    path.write_text(f"{whole}{line}\n")
    with pytest.raises(UserError, match=message):
        Journal(root, "labels").restore()
    path.write_text(whole)
    assert numbers(root) == [0]
