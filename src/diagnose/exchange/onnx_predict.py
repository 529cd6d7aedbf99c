"""Labels image files with the exported model beside this script: python predict.py FILE...

It needs onnxruntime, NumPy and Pillow, and pydicom for DICOM. It prints one JSON object a file.
"""

import json
import sys
from importlib import import_module
from pathlib import Path


def main(files: list[str]) -> None:
    folder = Path(__file__).parent
    sys.path.insert(0, str(folder))
    onnxruntime, pictures, squares = map(import_module, ("onnxruntime", "pictures", "squares"))
    model = json.loads((folder / "model.json").read_text("utf-8"))
    for warning in model["warnings"]:
        print(warning, file=sys.stderr)
    session = onnxruntime.InferenceSession(folder / "model.onnx", providers=["CPUExecutionProvider"])
    for file in files:
        pixels = squares.square(pictures.read_picture(Path(file), model["ct_window"]).display(), model["input_size"])
        (probabilities,), (p_id,) = session.run(None, {"images": pixels[None]})
        label = model["classes"][probabilities.argmax()]
        confidence = float(probabilities.max())
        print(json.dumps({"path": file, "label": label, "confidence": confidence, "p_id": float(p_id)}))


if __name__ == "__main__":
    main(sys.argv[1:])
