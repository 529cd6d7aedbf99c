"""The ids that headers, paths and tables give to patients."""

import hashlib
import hmac

PLACEHOLDERS = {"-", "--", "?", ".", "#n/a", "<na>", "n/a", "n.a.", "na", "nan", "none", "null", "missing", "unknown"}
PLACEHOLDERS |= {"anon", "anonym", "anonymous", "anonymised", "anonymized", "deidentified", "de-identified", "removed"}


def is_placeholder(patient: str) -> bool:
    """Tells whether the text stands where no id is known, and so names nobody."""
    return not patient or patient.casefold() in PLACEHOLDERS


def salted(salt: str, text: str) -> str:
    """Returns a hash from which only who has the salt can guess the text. An empty text stays empty."""
    return text and hmac.new(salt.encode(), text.encode(errors="replace"), hashlib.sha256).hexdigest()[:16]
