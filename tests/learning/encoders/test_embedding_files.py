"""Files of embeddings, as people save them."""

import json
import os
import pickle

import ml_dtypes
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import torch
from pyarrow import parquet
from safetensors.torch import save_file

from diagnose import UserError
from diagnose.learning.encoders.embeddings.files import name_of, read_embeddings

PATHS = ["p1/b.png", "p1/ä, 1.png", "p2/a.png"]
VECTORS = np.arange(36, dtype=np.float32).reshape(3, 12) - 7  # which every kind of float holds exactly
TENSOR = torch.from_numpy(VECTORS)
LABELS = np.array([0, 1, 0])


def table(**columns):
    return lambda file: parquet.write_table(pa.table(columns), file)


def wide(file):
    frame = pd.DataFrame(VECTORS.astype(np.float16)).add_prefix("f_").assign(label=LABELS, t1=0.5, FileName=PATHS)
    frame[sorted(frame)].assign(site="x").to_parquet(file)


def in_parts(file):
    file.mkdir()
    for part in range(3):
        table(path=PATHS[part : part + 1], emb=list(VECTORS[part : part + 1]))(file / f"part-{part}.parquet")
    (file / "_SUCCESS").touch()


def structured(file):
    np.save(file, np.array(list(zip(PATHS, VECTORS, strict=True)), [("file", "U20"), ("vec", "f8", 12)]))


SAVERS = {
    "named.npz": lambda file: np.savez(file, features=VECTORS, logits=VECTORS[:, :2], labels=LABELS, paths=PATHS),
    "unnamed.npz": lambda file: np.savez_compressed(file, VECTORS[:, :, None, None], [p.encode() for p in PATHS]),
    "by-path.npz": lambda file: np.savez(file, **dict(zip(PATHS, VECTORS[:, None], strict=True))),
    "fields.npy": structured,
    "json.safetensors": lambda file: save_file({"embeddings": TENSOR.bfloat16()}, file, {"paths": json.dumps(PATHS)}),
    "lines.safetensors": lambda file: save_file({"x": TENSOR.half()}, file, {"a": "b", "files": "\n".join(PATHS)}),
    "by-path.safetensors": lambda file: save_file(dict(zip(PATHS, map(torch.clone, TENSOR), strict=True)), file),
    "lists.parquet": table(id=[5, 6, 7], label=list("aba"), path=PATHS, embedding=VECTORS.tolist(), box=[[1, 2]] * 3),
    "nested.parquet": table(where=pa.array(PATHS).dictionary_encode(), cls=VECTORS[:, None].tolist()),
    "tensors.parquet": table(
        image=[{"bytes": b"", "path": path} for path in PATHS],
        emb=pa.FixedShapeTensorArray.from_numpy_ndarray(VECTORS),
    ),
    "wide.parquet": wide,
    "indexed.parquet": lambda file: pd.DataFrame(VECTORS, PATHS).rename(columns=str).to_parquet(file),
    "parts.parquet": in_parts,
}


def assert_read(file):
    rows = read_embeddings(file)
    assert dict(zip(rows.names, rows.vectors.tolist(), strict=True)) == dict(zip(PATHS, VECTORS.tolist(), strict=True))


@pytest.mark.parametrize("name", SAVERS)
def test_each_layout_gives_each_path_its_vector(tmp_path, name):
    SAVERS[name](tmp_path / name)
    assert_read(tmp_path / name)


BESIDE = {
    "train_features.paths.txt": lambda file: file.write_text("\ufeff" + "\r\n".join(PATHS) + "\r\n", "utf-8"),
    "train_features.csv": lambda file: pd.DataFrame({"dx": LABELS, "image_id": PATHS}).to_csv(file, sep=";"),
    "train_filenames.json": lambda file: file.write_text(json.dumps(PATHS)),
    "image_paths.npy": lambda file: np.save(file, PATHS),
    "paths.csv": lambda file: pd.Series(PATHS).to_csv(file, index=False),
    "index.json": lambda file: file.write_text(json.dumps([{"file": path} for path in PATHS])),
    "metadata.parquet": table(label=list("aba"), path=PATHS),
}


@pytest.mark.parametrize("name", BESIDE)
def test_the_paths_may_lie_beside_it_among_other_files(tmp_path, name):
    np.save(tmp_path / "train_features.npy", VECTORS.astype(ml_dtypes.bfloat16))
    for other in ("test_paths.txt", "labels.csv", "train_features.json", "train_labels.txt"):
        (tmp_path / other).write_text("path\n" + "\n".join(reversed(PATHS)))
    BESIDE[name](tmp_path / name)
    assert_read(tmp_path / "train_features.npy")


def test_a_row_without_a_list_is_nan(tmp_path):
    table(path=PATHS, embedding=[[1, None], None, [3, 4]])(tmp_path / "e.parquet")
    np.testing.assert_array_equal(read_embeddings(tmp_path / "e.parquet").vectors, [[1, np.nan], [np.nan] * 2, [3, 4]])


class Trap:
    """It makes a folder when it is unpickled."""

    def __init__(self, folder):
        self.folder = str(folder)

    def __reduce__(self):
        return os.mkdir, (self.folder,)


def traps(file):
    return np.array([Trap(file.parent / "sprung")] * 3, object)


def with_list(name, text):
    return lambda file: (np.save(file, VECTORS), file.with_name(name).write_text(text))


@pytest.mark.parametrize(
    "name, save, message",
    [
        ("e.npy", lambda file: None, "There is no file"),
        ("e.npy", lambda file: np.save(file, VECTORS), r"e\.paths\.txt"),
        ("e.npy", with_list("paths.txt", "a.png\nb.png"), "3 rows .* 2 paths"),
        ("e.npy", with_list("paths.csv", "path\na.png\nb.png"), "3 rows .* 2 paths"),
        ("e.npy", with_list("e.csv", "a,b\n1,2\n3,4\n5,6"), "no column 'path'"),
        ("e.npy", with_list("paths.json", "{}"), "no JSON list"),
        ("e.npy", lambda file: [with_list(name, "")(file) for name in ("paths.txt", "paths.csv")], "could each"),
        ("e.npy", lambda file: np.save(file, np.ones((3, 5, 4))), r"shape \[3, 5, 4\]"),
        ("e.npy", lambda file: np.save(file, np.ones((1, 20_000))), "limit"),
        ("e.npy", lambda file: np.save(file, traps(file)), "pickled"),
        ("e.npy", lambda file: file.write_bytes(pickle.dumps(traps(file))), "damaged"),
        ("e.npy", lambda file: (np.save(file, VECTORS), np.save(file.with_name("paths"), traps(file))), "pickled"),
        ("e.npz", lambda file: np.savez(file, features=VECTORS, paths=traps(file)), "dtype=str"),
        ("e.npz", lambda file: np.savez(file, a=VECTORS, b=VECTORS, paths=PATHS), "could each hold the embeddings"),
        ("e.npz", lambda file: np.savez(file, a=np.ones(3), b=np.ones(4)), "differ in length"),
        ("e.npz", lambda file: file.write_bytes(b"PK"), "damaged"),
        ("e.pt", lambda file: torch.save(TENSOR, file), "npy, npz, Parquet and safetensors"),
        ("e.safetensors", lambda file: save_file({"fc.weight": TENSOR}, file), "a network's weights"),
        ("e.safetensors", lambda file: file.touch(), "damaged"),
        ("e.parquet", lambda file: file.write_text("path,f0"), "damaged"),
        ("e.parquet", table(path=PATHS, age=[1.0, 2, 3], label=LABELS), "no column of lists"),
        ("e.parquet", table(embedding=VECTORS.tolist()), "Add a column 'path'"),
        ("e.parquet", table(a=PATHS, b=PATHS, embedding=VECTORS.tolist()), "could each hold the paths"),
        ("e.parquet", table(path=PATHS, embedding=[[1, 2], [1, 2, 3], [1, 2]]), "of 2 and of 3"),
        ("e.parquet", table(path=PATHS, embedding=[[[1, 2], [3, 4]]] * 3), "several vectors"),
    ],
)
def test_an_unclear_file_is_refused_and_nothing_is_unpickled(tmp_path, name, save, message):
    save(tmp_path / name)
    with pytest.raises(UserError, match=message):
        read_embeddings(tmp_path / name)
    assert not (tmp_path / "sprung").exists()


def test_its_name_goes_by_the_content_alone(tmp_path):
    for name, vectors in (("a.npy", VECTORS), ("b.npy", VECTORS), ("c.npy", VECTORS + 1)):
        np.save(tmp_path / name, vectors)
    assert name_of(tmp_path / "a.npy") == name_of(tmp_path / "b.npy") != name_of(tmp_path / "c.npy")
