"""Where images are kept: a folder, or a PACS. Neither is ever written to."""
