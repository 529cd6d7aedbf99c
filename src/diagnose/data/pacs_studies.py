"""All that a PACS holds, although it may cut the results of a search short, and not say so.

A study says how many files it has, so their list can be checked. Nothing says how many studies there are. So a search
for them is also made in parts: a part that gives fewer than the whole did was not cut short.
"""

from collections.abc import Iterator
from datetime import date, timedelta
from string import digits
from typing import NamedTuple

from diagnose.data.archives import PacsError
from diagnose.data.dicomweb import Answer, DicomWeb, FileFault, value

Search = dict[str, str]  # attributes, and what they must match
Studies = dict[str, Answer]  # by UID
_MEND = "Have its limit on results raised, or export the images to a folder."


class Part(NamedTuple):
    search: Search
    studies: Studies


class Instance(NamedTuple):
    series: str
    answer: Answer


def all_studies(server: DicomWeb, search: Search) -> Studies:
    return _completed(server, _searched(server, search), is_capped=False)


def _searched(server: DicomWeb, search: Search) -> Part:
    return Part(search, {value(each, "StudyInstanceUID"): each for each in server.studies(**search)})


def _completed(server: DicomWeb, whole: Part, *, is_capped: bool) -> Studies:
    found = dict(whole.studies)
    if len(found) < 2:
        return found
    parts = _parts_by_uid(server, whole) or _parts_by_date(server, whole)
    is_capped = is_capped or any(part.studies.keys() - found.keys() for part in parts)
    in_parts = {study for part in parts for study in part.studies}
    if is_capped and found.keys() - in_parts:  # it may hold more of those that no narrower search reaches
        raise PacsError(
            f"The PACS at {server.address} gives at most {len(found):,} studies for a search, and has studies that "
            f"cannot be asked for apart, since they share a date or have none. {_MEND}"
        )
    for part in parts:
        is_full = len(part.studies) >= len(whole.studies)
        found |= _completed(server, part, is_capped=is_capped) if is_full else part.studies
    return found


def _parts_by_uid(server: DicomWeb, whole: Part) -> list[Part]:
    """By one more of the UID's last characters. The standard has no wildcards for UIDs, so some servers give none."""
    ending = whole.search.get("StudyInstanceUID", "*").removeprefix("*")
    seen = {study.removesuffix(ending)[-1:] for study in whole.studies} - {""}
    parts = []
    for character in [*sorted(seen), *sorted(set(digits + ".") - seen)]:
        longer = character + ending
        try:
            part = _searched(server, whole.search | {"StudyInstanceUID": f"*{longer}"})
        except FileFault:
            return []
        expected = {study for study in whole.studies if study.endswith(longer)}
        if expected != part.studies.keys() & whole.studies.keys():
            return []
        parts.append(part)
    return parts


def _parts_by_date(server: DicomWeb, whole: Part) -> list[Part]:
    """The days before the middle study's, that day, and the days after it."""
    first, _, last = whole.search.get("StudyDate", "-").partition("-")
    days = sorted(day for day in map(_day_of, whole.studies.values()) if day)
    if not days or (first and first == last):
        return []
    middle = days[len(days) // 2]
    before, day, after = (f"{middle + timedelta(shift):%Y%m%d}" for shift in (-1, 0, 1))
    spans = [(start, end) for start, end in [(first, before), (day, day), (after, last)] if not end or start <= end]
    return [_searched(server, whole.search | {"StudyDate": f"{start}-{end}"}) for start, end in spans]


def _day_of(study: Answer) -> date | None:
    try:
        day = date.fromisoformat(value(study, "StudyDate"))
    except ValueError:
        return None
    return day if 1000 < day.year < 9999 else None


def all_instances(server: DicomWeb, study: str, count: str, modalities: list[str]) -> list[Instance]:
    """Those of the wanted modalities. `count` is the study's number of files, if the server tells it."""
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
    return [Instance(value(each, "SeriesInstanceUID"), each) for each in headers if _is_wanted(each, modalities)]


def _listed(server: DicomWeb, study: str, modalities: list[str]) -> tuple[list[Instance], int]:
    """What searches find, and how many files the series of other modalities have."""
    instances: list[Instance] = []
    passed_over = 0
    for answer in server.series(study):
        count = int(value(answer, "NumberOfSeriesRelatedInstances") or 0)
        if _is_wanted(answer, modalities):
            instances += _of_series(server, study, value(answer, "SeriesInstanceUID"), count)
        else:
            passed_over += count
    return instances, passed_over


def _of_series(server: DicomWeb, study: str, series: str, count: int) -> Iterator[Instance]:
    answers = list(server.instances(study, series))
    if len(answers) < count:
        answers = server.metadata(study, series)
    return (Instance(series, each) for each in answers)


def _is_wanted(answer: Answer, modalities: list[str]) -> bool:
    return not modalities or value(answer, "Modality") in modalities
