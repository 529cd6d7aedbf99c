"""MONAI Label's own client, used as 3D Slicer's extension uses it, against a real server."""

import httpx
import numpy as np
import pytest
import SimpleITK as sitk
from monailabel.client import MONAILabelClient
from monailabel.client.client import MONAILabelClientException
from outlined import CLASSES, Outlined
from slicer import image_of, submit

from diagnose.imaging.masks.grid import VoxelGrid
from diagnose.problems.segmentation.store import pack_mask
from helpers import wait_until

pytestmark = pytest.mark.server


@pytest.fixture
def connect(tmp_path, serve):
    def client_of(study, *readers):
        links = serve(study, *readers)
        client = MONAILabelClient(links[0].partition("/#")[0].rstrip("/"), tmpdir=str(tmp_path))
        if len(links) == 1 and isinstance(study, Outlined):
            client.update_auth(client.auth_token("user-xyz", links[0]))
        return client, links

    return client_of


def draft_of(client, sample):
    params = {"result_extension": ".nrrd", "result_dtype": "uint8", "result_compress": False}
    file, said = client.infer("diagnose", sample["id"], params)
    assert said["label_names"] == {"organ": 1, "bone": 2}
    return sitk.ReadImage(file)


def path_of(study, sample):
    return study.state.items[sample["name"].partition(".")[0]].path


def on_grid_of(image, file):
    return sitk.Resample(sitk.ReadImage(file), image, interpolator=sitk.sitkNearestNeighbor)


def test_the_whole_loop_ends_in_a_better_draft(tmp_path, connect):
    study = Outlined(tmp_path, volumes=True, count=8, junk=0)
    study.init("--set", "budget=6", "--set", "masks.steps=100", "--set", "masks.objective=supervised", labeled=0)
    client, _ = connect(study, "ada")
    assert client.auth_valid_token() and client.info()["models"]["diagnose"]["type"] == "segmentation"
    with pytest.raises(MONAILabelClientException, match="no mask to train on"):
        client.train_start("diagnose", {})

    for _ in range(4):
        image = image_of(client, sample := client.next_sample("batch", {}), tmp_path)
        name = path_of(study, sample)
        assert np.array_equal(*map(sitk.GetArrayFromImage, (image, on_grid_of(image, study.images / name))))
        assert not sitk.GetArrayFromImage(draft_of(client, sample)).any()
        submit(client, sample, sitk.DICOMOrient(on_grid_of(image, study.truth[name]), "RAS"), tmp_path)
        assert np.array_equal(study.stored(name), study.true(name))
        file = client.download_label(sample["id"], "final")
        assert np.array_equal(sitk.GetArrayFromImage(sitk.ReadImage(file)).T, study.true(name))

    client.train_start("diagnose", {})
    wait_until(lambda: client.train_status()["status"] != "RUNNING")
    assert client.train_status()["details"] == ["Trained, and drafted 2 masks anew."]
    image = image_of(client, sample := client.next_sample("batch", {}), tmp_path)
    draft, overlap = draft_of(client, sample), sitk.LabelOverlapMeasuresImageFilter()
    overlap.Execute(draft, on_grid_of(image, study.truth[path_of(study, sample)]))
    assert overlap.GetDiceCoefficient() > 0.3
    assert submit(client, sample, draft, tmp_path)["notes"] == ["This is the model's draft, unchanged."]
    assert (study.status()["untouched_drafts"], client.info()["datastore"]) == (1, {"total": 6, "completed": 5})

    submit(client, client.next_sample("batch", {}), draft, tmp_path, ["organ", "bone", "OOD"])
    assert {record["reader"] for record in study.records()} == {"ada"} and study.status()["ood"] == 1


def test_a_picture_is_one_slice_and_segments_go_by_name(tmp_path, connect):
    (study := Outlined(tmp_path)).init("--set", "budget=1")
    client, _ = connect(study)
    image = image_of(client, sample := client.next_sample("batch", {}), tmp_path)
    assert image.GetSize() == draft_of(client, sample).GetSize() == (44, 48, 1)
    truth = study.true(path_of(study, sample))
    (mask := sitk.GetImageFromArray(np.array([0, 2, 1], np.uint8)[truth][None])).CopyInformation(image)
    with pytest.raises(MONAILabelClientException, match=r"Segment_1.* is no class"):
        submit(client, sample, mask, tmp_path, ["bone", "Segment_1"])
    submit(client, sample, mask, tmp_path, ["background", "bone", "organ"])
    assert np.array_equal(study.stored(path_of(study, sample)), truth)
    assert client.next_sample("batch", {}) != sample and study.status()["round"] == 2


def test_slicers_default_settings_load_the_draft(tmp_path, connect):
    (study := Outlined(tmp_path, count=6, junk=0)).init("--set", "masks.objective=supervised")
    client, _ = connect(study)
    image = image_of(client, sample := client.next_sample("batch", {}), tmp_path)
    assert client.info()["datastore"] == {"total": 6, "completed": 3}  # which turns the Train button on
    state, key = study.state, sample["name"].partition(".")[0]
    truth = study.true(path_of(study, sample))[None]
    state.add_drafts({key: pack_mask(truth, VoxelGrid(truth.shape), CLASSES)})
    empty = sitk.Cast(image * 0, sitk.sitkUInt8)
    with pytest.raises(MONAILabelClientException, match="draft has not been loaded"):
        submit(client, sample, empty, tmp_path)

    original = client.datastore()["objects"][sample["id"]]["labels"]["original"]
    assert list(original["info"]["params"]["label_names"]) == CLASSES
    draft = sitk.ReadImage(client.download_label(sample["id"], "original"))
    assert np.array_equal(sitk.GetArrayFromImage(draft), truth)
    submit(client, sample, empty, tmp_path)
    assert study.state.labels[key].label == "No Finding"

    study("classes", "--add", "lung")
    for segments, absent in ((CLASSES, []), ([*CLASSES, "lung"], ["lung"])):
        submit(client, sample, draft, tmp_path, segments)
        assert list(study.state.labels[key].absent) == absent


def test_training_can_be_stopped(tmp_path, connect):
    (study := Outlined(tmp_path)).init("--set", "masks.steps=3000")
    client, _ = connect(study)
    client.train_start("diagnose", {})
    wait_until(lambda: "step" in client.train_status()["details"][0])
    assert client.train_status(check_if_running=True)
    assert client.train_stop()["status"] == "STOPPED"
    assert not client.train_status(check_if_running=True)


def test_readers_sign_in_and_never_get_the_same_image(tmp_path, connect):
    (study := Outlined(tmp_path)).init(labeled=0)
    ada, links = connect(study, "ada", "bob")
    address, bob = ada.get_server_url(), MONAILabelClient(ada.get_server_url(), tmpdir=str(tmp_path))
    assert ada.auth_enabled() and not ada.auth_valid_token()
    for refused in (ada.info, lambda: ada.train_start("diagnose", {}), lambda: ada.auth_token("ada", links[1])):
        with pytest.raises(MONAILabelClientException):
            refused()
    for client, name, link in ((ada, "Ada", links[0]), (bob, "bob", links[1].partition("=")[2])):
        client.update_auth(client.auth_token(name, link))
    hers, his = ada.next_sample("batch", {}), bob.next_sample("batch", {})
    assert hers["name"] != his["name"] and ada.auth_valid_token()

    image, key = image_of(ada, hers, tmp_path), hers["id"].partition("-")[0]
    for query in (
        f"image?image={key}",
        f"image?image={key}-{his['id'].partition('-')[2]}",
        f"label?label={hers['id']}",
    ):
        assert httpx.get(f"{address}/datastore/{query}").status_code == 401
    foreign = httpx.get(f"{address}/datastore/image?image={hers['id']}", headers={"Origin": "http://elsewhere.invalid"})
    assert foreign.status_code == 403
    submit(ada, hers, sitk.Cast(image > 128, sitk.sitkUInt8), tmp_path)
    assert [record["reader"] for record in study.records()] == ["ada"] and ada.info()["datastore"]["completed"] == 1


def test_other_projects_have_no_such_routes(clinic, connect):
    clinic.init()
    client, _ = connect(clinic)
    assert httpx.get(f"{client.get_server_url()}/info/").status_code == 404
