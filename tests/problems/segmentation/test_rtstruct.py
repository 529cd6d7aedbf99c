"""RT structure sets on an oblique series. The contours are made from voxels, which so say what is right."""

import numpy as np
import pytest
from pydicom import Dataset, FileMetaDataset, uid
from scipy.spatial.transform import Rotation
from skimage.measure import find_contours

from diagnose import Project
from diagnose.base.errors import UserError
from diagnose.problems.parts.label_rows import ImportOptions
from diagnose.problems.segmentation.files.importing import read_masks
from diagnose.problems.segmentation.store import MaskStore
from diagnose.project.folder import ProjectFolder
from diagnose.project.importing.matching import ItemFinder
from diagnose.project.state import State
from helpers import TINY_ENCODER

SHAPE = 6, 28, 32
DEPTHS = [0, 2.5, 5, 7.5, 12.5, 15]  # one slice is missing
ACROSS, DOWN, NORMAL = Rotation.from_euler("xyz", [20, -10, 30], degrees=True).as_matrix().T


def item(**fields):
    made = Dataset()
    made.update(fields)
    return made


def write(path, sop_class, **fields):
    dataset = item(SOPClassUID=sop_class, PatientID="p", StudyInstanceUID="1.2.1", **fields)
    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    if sop_class == uid.CTImageStorage:
        pixels = np.random.default_rng(dataset.InstanceNumber).integers(0, 900, SHAPE[1:], np.int16)
        dataset.set_pixel_data(pixels, "MONOCHROME2", 16, generate_instance_uid=False)
    path.parent.mkdir(parents=True, exist_ok=True)
    dataset.save_as(path, enforce_file_format=True)


def in_patient(depth, row, column):
    return (np.array([-20, -30, 10]) + depth * NORMAL + 1.2 * row * DOWN + 0.9 * column * ACROSS).round(5).tolist()


@pytest.fixture(scope="module")
def state(tmp_path_factory):
    folder = tmp_path_factory.mktemp("planning")
    for number, depth in enumerate(DEPTHS):
        place = {"ImagePositionPatient": in_patient(depth, 0, 0), "PixelSpacing": [1.2, 0.9]}
        place["ImageOrientationPatient"] = np.r_[ACROSS, DOWN].round(7).tolist()
        uids = {"SeriesInstanceUID": "1.2.2", "SOPInstanceUID": f"1.2.2.{number}", "InstanceNumber": number}
        write(folder / f"images/ct/{number}.dcm", uid.CTImageStorage, Modality="CT", **place, **uids)
    given = {"unit": "series", "task": "segmentation", "classes": ["liver", "tumour"], "encoder": TINY_ENCODER}
    return State(ProjectFolder(Project.create(folder / "project", images=folder / "images", **given).path))


def contour(depth, points, kind="CLOSED_PLANAR"):
    data = [value for point in points for value in in_patient(depth, *point)]
    return item(ContourGeometricType=kind, ContourData=data)


def around(mask):
    return [contour(DEPTHS[at], line[:-1]) for at, frame in enumerate(mask) for line in find_contours(frame, 0.5)]


def box(top, bottom, left, right):
    return [(top, left), (top, right), (bottom, right), (bottom, left)]


def structure_set(path, **structures):
    study = item(RTReferencedSeriesSequence=[item(SeriesInstanceUID="1.2.2")])
    write(
        path,
        uid.RTStructureSetStorage,
        SOPInstanceUID="1.2.3.1",
        ReferencedFrameOfReferenceSequence=[item(RTReferencedStudySequence=[study])],
        StructureSetROISequence=[item(ROINumber=at, ROIName=name) for at, name in enumerate(structures)],
        ROIContourSequence=[
            item(ReferencedROINumber=at, ContourSequence=contours) for at, contours in enumerate(structures.values())
        ],
    )
    return path


def answer(state, given, **options):
    source = read_masks(state, given, ItemFinder(state), ImportOptions(**options))
    (row,) = source.rows
    state.store.add(row.mask)
    return MaskStore.of(state).read(row.mask.name), row.unknown, "\n".join(source.notes)


def test_holes_islands_and_several_contours_a_slice(state, tmp_path):
    liver, tumour = np.zeros((2, *SHAPE), np.uint8)
    liver[1:5, 2:20, 3:21], liver[2:5, 6:16, 7:17], liver[4, 9:12, 10:13], liver[1, 22:26, 24:30] = 1, 0, 1, 1
    tumour[1, 4:8, 5:9] = 1
    others = {"BODY": [contour(0, box(0, 27, 0, 31))], "Isocentre": [contour(1, [(3, 3)], "POINT")]}
    wire = contour(5, box(1, 26, 1, 30), "OPEN_PLANAR")
    structure_set(tmp_path / "RS.dcm", Liver=[*around(liver), wire], GTV=around(tumour), **others)
    write(tmp_path / "RP.dcm", uid.RTPlanStorage, SOPInstanceUID="1.2.4.1")
    mask, unknown, notes = answer(state, tmp_path, mask_values="GTV=tumour")
    assert np.array_equal(mask, liver + tumour) and not unknown and "BODY" in notes


def test_contours_through_the_centres_of_voxels_hold_those(state, tmp_path):
    truth = np.zeros(SHAPE, np.uint8)
    truth[0, 2:13, 3:15], truth[0, 6:9, 7:10], truth[0, 10:21, 10:21], truth[5, 4, 4] = 1, 0, 1, 1
    outer, hole, overlapping = box(2, 12, 3, 14), box(5, 9, 6, 10), box(10, 20, 10, 20)
    contours = [contour(0, each) for each in (hole, outer, outer, overlapping)] + [contour(15, [(4, 4)])]
    assert np.array_equal(answer(state, structure_set(tmp_path / "RS.dcm", liver=contours))[0], truth)


def test_a_class_is_absent_only_if_it_is_listed(state, tmp_path):
    liver = [contour(0, box(2, 9, 2, 9))]
    assert answer(state, structure_set(tmp_path / "a.dcm", liver=liver, tumour=[]))[1] == ()
    assert answer(state, structure_set(tmp_path / "a.dcm", liver=liver))[1] == ("tumour",)
    structure_set(tmp_path / "b.dcm", tumour=[contour(5, box(2, 9, 2, 9))])
    mask, unknown, _ = answer(state, tmp_path)
    assert (np.bincount(mask.ravel())[1:].tolist(), unknown) == ([64, 64], ())


@pytest.mark.parametrize(
    "structures, reason",
    [
        ({"BODY": [contour(0, box(2, 9, 2, 9))]}, "none of its structures is a class: BODY"),
        ({"liver": [contour(10, box(2, 9, 2, 9))]}, "on no slice of its image"),
        ({"liver": [contour(0, box(52, 59, 2, 9))]}, "enclose no voxel"),
        ({"liver": [contour(0, [(2, 2)], "POINT")]}, "no closed contour"),
    ],
)
def test_what_cannot_be_laid_is_refused_by_name(state, tmp_path, structures, reason):
    with pytest.raises(UserError, match=rf"RS\.dcm: .*{reason}"):
        answer(state, structure_set(tmp_path / "RS.dcm", **structures))


def test_where_each_slice_is_an_image_each_gets_its_own_contours(state, tmp_path):
    liver = [contour(DEPTHS[at], box(2, 9, 2, 2 + at)) for at in (1, 4)]
    for each, at in zip(liver, (1, 4), strict=True):
        each.ContourImageSequence = [item(ReferencedSOPInstanceUID=f"1.2.2.{at}")]
    given = {"masks": structure_set(tmp_path / "RS.dcm", liver=liver, tumour=[]), "classes": ["liver", "tumour"]}
    project = Project.create(tmp_path / "project", images=state.folder.images, encoder=TINY_ENCODER, **given)
    slices = State(ProjectFolder(project.path))
    sizes = {each.path: MaskStore.of(slices).read(each.mask).sum() for each in slices.labels.values()}
    assert sizes == {"ct/1.dcm": 16, "ct/4.dcm": 40}
