"""Labels images with the exported model beside this script: python predict.py FILE_OR_FOLDER... [--out FOLDER]"""

import sys
from pathlib import Path

if __name__ == "__main__":
    folder = Path(__file__).parent
    sys.path.insert(0, str(folder))  # however it was started, its package lies beside it
    from diagnose_inference.project.exporting.onnx_model import main

    sys.exit(main(folder))
