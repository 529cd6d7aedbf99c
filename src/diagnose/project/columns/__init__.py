"""The columns of the user's tables and of DICOM headers. They may name patients, so they never leave this machine."""
