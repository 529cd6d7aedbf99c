"""Colour DICOM in every syntax, whatever its header says of the planes and the colour space."""

import io

import imagecodecs
import numpy as np
import pytest
import SimpleITK as sitk
from PIL import Image
from pydicom import Dataset, FileMetaDataset, dcmread, uid
from pydicom.encaps import encapsulate
from pydicom.pixels import pixel_array
from pydicom.pixels.encoders import RLELosslessEncoder

from diagnose.imaging.files import Files
from diagnose.project.storage.former_ids import decoding_as_before

pytestmark = pytest.mark.filterwarnings("ignore:.*Photometric Interpretation")


def painted(shift):
    rows, columns = np.mgrid[:32, :48]
    return np.dstack([20 + 6 * rows, 220 - 4 * columns, 40 + shift + 2 * (rows + columns)]).astype("u1")


def ybr(rgb):
    return np.asarray(Image.fromarray(rgb).convert("YCbCr"))


def partial(rgb):
    return (ybr(rgb) * [219 / 255, 224 / 255, 224 / 255] + [16, 15.6, 15.6]).round().astype("u1")


def jpeg(rgb, **options):
    Image.fromarray(rgb).save(saved := io.BytesIO(), "JPEG", quality=95, **options)
    return saved.getvalue()


def bare_jpeg(rgb, **options):
    """Without its JFIF marker."""
    content = jpeg(rgb, **options)
    return content[:2] + content[20:]


def j2k(samples, **options):
    return imagecodecs.jpeg2k_encode(samples, codecformat="j2k", **options)


def rle(samples):
    sizes = dict(rows=32, columns=48, samples_per_pixel=3, bits_allocated=8, bits_stored=8, number_of_frames=1)
    kind = dict(pixel_representation=0, photometric_interpretation="RGB", planar_configuration=0)
    return RLELosslessEncoder.encode(samples.tobytes(), **sizes, **kind)


def pairs_of(samples):
    """Two luminances, and then the colour of both."""
    return np.dstack([samples[:, ::2, 0], samples[:, 1::2, 0], samples[:, ::2, 1:]]).tobytes()


YBRS = ["YBR_FULL", "YBR_FULL_422", "YBR_PARTIAL_422", "YBR_PARTIAL_420"]
BASELINE, PLAIN = uid.JPEGBaseline8Bit, uid.ExplicitVRLittleEndian
KINDS = {
    "jpeg": (BASELINE, lambda rgb: jpeg(rgb, subsampling=1), [*YBRS, "YBR_ICT", "RGB"]),
    "extended": (uid.JPEGExtended12Bit, lambda rgb: jpeg(rgb, subsampling=0), [*YBRS, "RGB"]),
    "bare": (BASELINE, lambda rgb: bare_jpeg(rgb, subsampling=0), YBRS),
    "bare-subsampled": (BASELINE, lambda rgb: bare_jpeg(rgb, subsampling=2), [*YBRS, "RGB"]),
    "jpeg-of-rgb": (BASELINE, lambda rgb: jpeg(rgb, keep_rgb=True), [*YBRS, "RGB"]),
    "lossless": (uid.JPEGLosslessSV1, lambda rgb: imagecodecs.jpeg8_encode(rgb, lossless=True), ["RGB"]),
    "jpeg-ls": (uid.JPEGLSLossless, imagecodecs.jpegls_encode, ["RGB"]),
    "jpeg-ls-of-ybr": (uid.JPEGLSLossless, lambda rgb: imagecodecs.jpegls_encode(ybr(rgb)), YBRS[:2]),
    "j2k": (uid.JPEG2000Lossless, lambda rgb: j2k(rgb, mct=True), [*YBRS, "YBR_RCT", "YBR_ICT", "RGB"]),
    "j2k-of-rgb": (uid.JPEG2000Lossless, lambda rgb: j2k(rgb, mct=False), ["RGB", "YBR_RCT"]),
    "j2k-of-ybr": (uid.JPEG2000Lossless, lambda rgb: j2k(ybr(rgb), mct=False), YBRS[:2]),
    "rle": (uid.RLELossless, rle, ["RGB"]),
    "rle-of-ybr": (uid.RLELossless, lambda rgb: rle(ybr(rgb)), YBRS[:2]),
    "rle-of-partial": (uid.RLELossless, lambda rgb: rle(partial(rgb)), YBRS[2:]),
    "pairs": (PLAIN, lambda rgb: pairs_of(ybr(rgb)), ["YBR_FULL_422"]),
    "partial-pairs": (PLAIN, lambda rgb: pairs_of(partial(rgb)), ["YBR_PARTIAL_422"]),
}


def write(path, kind, photometric, planar, frames):
    syntax, encode, _ = KINDS[kind]
    dataset = Dataset()
    dataset.file_meta = FileMetaDataset()
    dataset.SOPClassUID, dataset.Modality = uid.UltrasoundMultiFrameImageStorage, "US"
    dataset.set_pixel_data(np.stack(frames) if len(frames) > 1 else frames[0], "RGB", 8)
    dataset.file_meta.TransferSyntaxUID = syntax
    dataset.PhotometricInterpretation, dataset.PlanarConfiguration = photometric, planar
    encoded = [bytes(encode(frame)) for frame in frames]
    dataset.PixelData = encapsulate(encoded) if syntax.is_encapsulated else b"".join(encoded)
    dataset["PixelData"].VR = "OB"
    dataset.save_as(path, enforce_file_format=True)
    return path


def error(shown, expected):
    return np.abs(shown.astype(int) - expected).mean()


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("count", [1, 3])
def test_the_colours_are_those_that_were_encoded(tmp_path, kind, count):
    frames, files = [painted(20 * at) for at in range(count)], Files(tmp_path)
    for photometric in KINDS[kind][2]:
        for planar in (0, 1, None):
            write(tmp_path / "a.dcm", kind, photometric, planar, frames)
            assert len(files.header("a.dcm").frames) == count
            assert error(files.frames("a.dcm")(count - 1).display(), frames[-1]) < 3, (photometric, planar)


@pytest.mark.parametrize(
    "kind, photometric", [("jpeg", "YBR_FULL_422"), ("jpeg", "YBR_PARTIAL_422"), ("j2k", "YBR_RCT")]
)
def test_simpleitk_agrees(tmp_path, kind, photometric):
    path = write(tmp_path / "a.dcm", kind, photometric, 1, [painted(0)])
    assert error(Files(tmp_path).picture("a.dcm").display(), sitk.GetArrayFromImage(sitk.ReadImage(path))[0]) < 2


@pytest.mark.parametrize("kind", [name for name in KINDS if name != "partial-pairs"])
def test_an_id_rests_on_what_pydicom_makes_of_the_header_so_that_labels_stay(tmp_path, kind):
    for photometric in KINDS[kind][2]:
        for planar in (0, 1):
            path = write(tmp_path / "a.dcm", kind, photometric, planar, [painted(0)])
            with decoding_as_before():
                stored = Files(tmp_path).picture("a.dcm").stored
            np.testing.assert_array_equal(stored, pixel_array(dcmread(path), index=0))
