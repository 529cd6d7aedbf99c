"""An image's id, which is a digest of its pixels, and arrays of ids."""

import hashlib

import numpy as np

ID_DTYPE = "S21"


def image_id(pixels: np.ndarray) -> str:
    """Returns a digest of the stored pixels and their shape. The letter keeps spreadsheets from reading a number."""
    native = np.ascontiguousarray(pixels, pixels.dtype.newbyteorder("<"))
    digest = hashlib.sha256(f"{native.shape}{native.dtype.str}".encode())
    digest.update(native.data)
    return "i" + digest.hexdigest()[:20]


def derived_id(key: str, shown: np.ndarray) -> str:
    """Returns a name for one way in which the image `key` is shown."""
    return "i" + hashlib.sha256(f"{key}{image_id(shown)}".encode()).hexdigest()[:20]


def id_array(ids: object) -> np.ndarray:
    return np.asarray(ids, dtype=ID_DTYPE)


def id_list(ids: np.ndarray) -> list[str]:
    return ids.astype(str).tolist()


def positions(sorted_ids: np.ndarray, ids: np.ndarray) -> np.ndarray:
    """Returns the row of each of the `ids` in `sorted_ids`."""
    rows = np.searchsorted(sorted_ids, ids)
    if len(ids) and (rows.max() >= len(sorted_ids) or (sorted_ids[rows] != ids).any()):
        raise KeyError(f"unknown image {np.setdiff1d(ids, sorted_ids)[0].decode()}")
    return rows
