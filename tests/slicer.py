"""What 3D Slicer's MONAI Label module does with its default settings, through the module's own client."""

import hashlib
from urllib.parse import quote_plus

import httpx
import numpy as np
import SimpleITK as sitk
from monailabel.client import MONAILabelClient


def signed_in(link, folder):
    client = MONAILabelClient(link.partition("/#")[0].rstrip("/"), tmpdir=str(folder))
    client.update_auth(client.auth_token("user-xyz", link))
    return client


def image_of(client, sample, folder):
    """Downloaded without any header."""
    answer = httpx.get(f"{client.get_server_url()}/datastore/image?image={quote_plus(sample['id'])}").raise_for_status()
    assert sample["checksum"] == f"SHA256:{hashlib.sha256(answer.content).hexdigest()}"
    (file := folder / sample["name"]).write_bytes(answer.content)
    return sitk.ReadImage(file)


def right_handed(image):
    """Slicer reverses the slices of a left-handed grid as it loads it."""
    return image[:, :, ::-1] if np.linalg.det(np.reshape(image.GetDirection(), (3, 3))) < 0 else image


def submit(client, sample, mask, folder, segments=("organ", "bone")):
    """`segments` are the editor's, of which a `background` is counted and not saved."""
    label_info = [{"name": name, "idx": at} for at, name in enumerate(segments, 1) if name != "background"]
    sitk.WriteImage(mask, folder / "tmp1x2y.nii.gz")
    return client.save_label(sample["id"], str(folder / "tmp1x2y.nii.gz"), params={"label_info": label_info})
