"""All that a PACS holds, although it may cut the results of a search short, and not say so.

A study says how many files it has, so their list can be checked. Nothing says how many studies there are. So a search
for them is also made in parts: a part that gives fewer than the whole did was not cut short.
"""

from collections.abc import Callable
from datetime import date, timedelta
from itertools import islice
from string import ascii_letters, digits
from typing import NamedTuple

from .archive import PacsError
from .dicomweb import Attributes, DicomWeb, FileFault, value

Search = dict[str, str]  # attributes, and what they must match
Studies = dict[str, Attributes]  # by UID
_MEND = "Have its limit on results raised, or export the images to a folder."


class SearchPart(NamedTuple):
    search: Search
    studies: Studies


class FoundStudies(NamedTuple):
    studies: Studies
    is_sure: bool  # each came from a search that was not cut short


class Instance(NamedTuple):
    series: str
    answer: Attributes


def all_studies(server: DicomWeb, search: Search) -> Studies:
    """Returns the studies that match. They are sought by date, and also by patient, as dates may be missing."""
    whole = _searched(server, search)
    most = len(whole.studies)
    if most < 2:
        return whole.studies
    by_date = _by_date(server, whole)
    series = _count_series(server, most + 1)
    if len(by_date.studies) == most and series > most:  # another search gives more, so this one met no cap
        return whole.studies
    by_patient = _by_patient(server, whole)
    studies = by_date.studies | by_patient.studies
    reported = sum(int(value(answer, "NumberOfStudyRelatedSeries") or 0) for answer in studies.values())
    is_capped = len(studies) > most or series == most < reported
    if is_capped and not (by_date.is_sure or by_patient.is_sure):
        raise PacsError(
            f"The PACS at {server.address} gives at most {most:,} studies for a search, and has studies that cannot be "
            f"asked for apart, by their dates or their patients. {_MEND}"
        )
    return studies


def _searched(server: DicomWeb, search: Search) -> SearchPart:
    return SearchPart(search, {value(answer, "StudyInstanceUID"): answer for answer in server.studies(**search)})


def _count_series(server: DicomWeb, most: int) -> int:
    try:
        return len(list(islice(server.series(), most)))
    except FileFault:  # it searches only within a study
        return 0


def _joined(
    server: DicomWeb, whole: SearchPart, parts: list[SearchPart], split: Callable[[DicomWeb, SearchPart], FoundStudies]
) -> FoundStudies:
    """A part that gives as many as the whole did is split in its turn."""
    studies = dict(whole.studies)
    is_sure = studies.keys() <= {study for part in parts for study in part.studies}
    for part in parts:
        inner = split(server, part) if len(part.studies) >= len(whole.studies) else FoundStudies(part.studies, True)
        studies |= inner.studies
        is_sure = is_sure and inner.is_sure
    return FoundStudies(studies, is_sure)


def _by_date(server: DicomWeb, whole: SearchPart) -> FoundStudies:
    """The parts are the days before the middle study's, that day, and the days after it."""
    first, _, last = whole.search.get("StudyDate", "-").partition("-")
    days = sorted(day for day in map(_day_of, whole.studies.values()) if day)
    if not days or (first and first == last):
        return FoundStudies(whole.studies, False)
    middle = days[len(days) // 2]
    before, day, after = (f"{middle + timedelta(shift):%Y%m%d}" for shift in (-1, 0, 1))
    if day < first or (last and day > last):  # the server ignores dates
        return FoundStudies(whole.studies, False)
    spans = [(start, end) for start, end in [(first, before), (day, day), (after, last)] if not end or start <= end]
    parts = [_searched(server, whole.search | {"StudyDate": f"{start}-{end}"}) for start, end in spans]
    return _joined(server, whole, parts, _by_date)


def _by_patient(server: DicomWeb, whole: SearchPart) -> FoundStudies:
    """The parts differ in one more of the last characters of the patient's id. One patient's are split by date."""
    pattern = whole.search.get("PatientID", "*")
    parts = _parts_by_patient(server, whole, pattern[1:]) if pattern.startswith("*") else []
    return _joined(server, whole, parts, _by_patient) if parts else _by_date(server, whole)


def _parts_by_patient(server: DicomWeb, whole: SearchPart, ending: str) -> list[SearchPart]:
    """Returns no parts where the server has no wildcards."""
    patients = {value(answer, "PatientID") for answer in whole.studies.values()}
    seen = {patient[: len(patient) - len(ending)][-1:] for patient in patients} - {"", "*", "?"}
    are_numbers = ending and seen <= set(digits)
    characters = sorted(seen) + sorted(set(digits if are_numbers else digits + ascii_letters + "-_.") - seen)
    patterns = [f"*{character}{ending}" for character in characters]
    parts: dict[frozenset[str], SearchPart] = {}  # where case is ignored, two searches give the same
    for pattern in [*patterns, ending] if ending else patterns:
        try:
            part = _searched(server, whole.search | {"PatientID": pattern})
        except FileFault:
            return []
        wanted = pattern.removeprefix("*").casefold()
        if not all(value(answer, "PatientID").casefold().endswith(wanted) for answer in part.studies.values()):
            return []
        if part.studies:
            parts.setdefault(frozenset(part.studies), part)
    return list(parts.values())


def _day_of(study: Attributes) -> date | None:
    try:
        day = date.fromisoformat(value(study, "StudyDate"))
    except ValueError:
        return None
    return day if 1000 < day.year < 9999 else None


def all_instances(server: DicomWeb, study: str, count: str, modalities: list[str]) -> list[Instance]:
    """Returns a study's files of the wanted modalities. `count` is its number of files, if the server tells it."""
    if count:
        instances, passed_over = _listed(server, study, modalities)
        if len(instances) + passed_over >= int(count):
            return instances
    headers = server.metadata(study)  # which is no search, and so has no cap
    if count and len(headers) < int(count):
        raise PacsError(
            f"The PACS at {server.address} says that a study has {int(count):,} files, and lists only "
            f"{len(headers):,}. If files are being deleted there, try again later. {_MEND}"
        )
    return [
        Instance(value(answer, "SeriesInstanceUID"), answer) for answer in headers if _is_wanted(answer, modalities)
    ]


def _listed(server: DicomWeb, study: str, modalities: list[str]) -> tuple[list[Instance], int]:
    """Returns the files that searches find, and how many files the series of other modalities have."""
    instances: list[Instance] = []
    passed_over = 0
    for answer in server.series(study):
        count = int(value(answer, "NumberOfSeriesRelatedInstances") or 0)
        if not _is_wanted(answer, modalities):
            passed_over += count
            continue
        series = value(answer, "SeriesInstanceUID")
        headers = list(server.instances(study, series))
        if len(headers) < count:
            headers = server.metadata(study, series)
        instances += [Instance(series, header) for header in headers]
    return instances, passed_over


def _is_wanted(answer: Attributes, modalities: list[str]) -> bool:
    return not modalities or value(answer, "Modality") in modalities
