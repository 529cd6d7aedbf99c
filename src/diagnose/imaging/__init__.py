"""Decodes pictures, series, volumes and clips.

Exported models carry a copy of the modules here and in `formats`, so those import each other relatively, and nothing
else of ours.
"""

import warnings

# A library's warning can quote a header field, and no header field may reach any output.
warnings.filterwarnings("ignore", module=r"pydicom|PIL|nibabel|highdicom|tifffile")
warnings.filterwarnings("ignore", "The DICOM readers are highly experimental")
