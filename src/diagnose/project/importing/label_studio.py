"""Label Studio's task, configuration and export formats."""

import json
from collections import Counter
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

from diagnose.base.errors import UserError
from diagnose.base.text import bullets
from diagnose.data.labels import BAR
from diagnose.data.tables import Table, clean, read_text
from diagnose.problems.parts.answer_files import AnswerFiles
from diagnose.problems.parts.answers import AnswerRules, StudioControl
from diagnose.problems.parts.label_rows import LabelRow, LabelSource
from diagnose.problems.parts.studio_exports import Unchecked, annotations_in, flat_row

_SITE = {"this site": "yes", "another site": "no"}
_KINDS = {kind: f"{kind}s" for kind in ("rectangle", "polygon", "ellipse", "rating", "number")}  # of result, in words
_KINDS |= {"brush": "brush labels", "keypoint": "key points", "taxonomy": "taxonomy entries", "textarea": "texts"}
_NO_CHOICE = "annotations in which nothing was chosen"


def tasks(ids: list[str], images: str, files: AnswerFiles) -> list[dict[str, object]]:
    """Returns a task for each item. `images` is the PNGs' folder, relative to Label Studio's local document root."""

    def task(key: str) -> dict[str, object]:
        data, draft = {"image": f"/data/local-files/?d={images}/{key}.png", "diagnose_id": key}, files.studio_draft(key)
        return (
            {"data": data, "predictions": [{"model_version": "diagnose", "result": draft}]} if draft else {"data": data}
        )

    return list(map(task, ids))


def labeling_config(rules: AnswerRules) -> str:
    """Returns the XML that sets Label Studio up for the project's answers."""
    controls = list(rules.studio_controls)
    if rules.scheme.mode == "site":
        controls.append(StudioControl("Choices", "site", list(_SITE)))
    view = ElementTree.Element("View")
    ElementTree.SubElement(view, "Image", name="image", value="$image", zoom="true", zoomControl="true")
    for control in controls:
        element = ElementTree.SubElement(view, control.tag, name=control.name, toName="image")
        if control.choices and control.tag == "Choices":
            element.attrib |= {"choice": "multiple" if control.multiple else "single", "showInline": "true"}
        for choice in control.choices:
            # Label Studio reads `$name` in a value as a variable; the alias is what it exports.
            shown = {"value": choice.replace("$", "＄"), "alias": choice} if "$" in choice else {"value": choice}
            ElementTree.SubElement(element, "Choice" if control.tag == "Choices" else "Label", shown)
    ElementTree.indent(view)
    return ElementTree.tostring(view, encoding="unicode") + "\n"


def read_export(path: Path, rules: AnswerRules) -> LabelSource:
    """Returns a row for each annotation of a JSON export. A cancelled annotation is none, and nor is a prediction."""
    export = _Export(path, rules)
    try:
        for row, results in annotations_in(json.loads(read_text(path)), export.unanswered):
            export.add_annotation(row, results)
    except json.JSONDecodeError as error:
        raise UserError(f"{path} is not valid JSON (line {error.lineno}). Export it from Label Studio again.") from None
    except (KeyError, TypeError, AttributeError, RecursionError):
        raise UserError(f"{path} is not a Label Studio export. Choose JSON or CSV there, not JSON-MIN.") from None
    return export.source()


def read_flat_export(table: Table, path: Path, rules: AnswerRules) -> LabelSource:
    """Returns the rows of a CSV or TSV export, in which `id` is the task's and the image is an address."""
    export = _Export(path, rules)
    for number, cells in table.rows:
        export.add_flat_row(number, cells)
    return export.source()


class _Export:
    """Gathers the rows of an export, and counts what gave no label."""

    def __init__(self, path: Path, rules: AnswerRules) -> None:
        self.path, self.controls = path, rules.studio_controls
        self.tags = {control.tag.lower(): control.tag for control in self.controls}  # by their value's key
        self.rows: list[LabelRow] = []
        self.other_results = Counter[str]()  # those of other controls, by their kind
        self.unanswered = Counter[str]()  # by the reason

    def add_annotation(self, row: LabelRow, results: list[Unchecked]) -> None:
        if not results:
            self.unanswered[_NO_CHOICE] += 1
        sites: list[str] = []
        answers: list[str] = []
        for result in results:
            value = result.get("value", {})
            if not any(key in value for key in self.tags):
                self.other_results[_kind(result.get("type") or "other")] += 1
            elif result.get("from_name") == "site":
                sites += self._texts(value)
            else:
                answers += self._texts(value)
        for label in [BAR.join(answers)] if any(control.multiple for control in self.controls) else answers:
            self._add_row(row, label, sites[0] if sites else "")

    def add_flat_row(self, number: int, cells: dict[str, str]) -> None:
        answered = list(filter(None, (cells.get(control.name) for control in self.controls)))
        if not answered:
            self.unanswered[_NO_CHOICE] += 1
        label = BAR.join(text for cell in answered for text in self._texts_in_cell(cell))
        self._add_row(flat_row(number, cells), label, cells.get("site", ""))

    def _add_row(self, row: LabelRow, label: str, site: str) -> None:
        self.rows.append(replace(row, label=label, on_target=_SITE.get(site, "")))

    def _texts_in_cell(self, cell: str) -> list[str]:
        """One choice is plain text, and several are a JSON object. Any other control gives a JSON list of values."""
        with suppress(ValueError, TypeError):
            content = json.loads(cell)
            if isinstance(content, dict) and "choices" in content:
                return self._texts(content)
            if isinstance(content, list) and content:
                values = [dict(value) for value in content]
                for value in values:
                    if not self._texts(value):
                        self.other_results[min(set(map(_kind, value)) & _KINDS.keys(), default="regions")] += 1
                return [text for value in values for text in self._texts(value)]
        return [cell]

    def _texts(self, value: Unchecked) -> list[str]:
        """Returns what a value of one of the project's controls says."""
        parts = [value[key] if isinstance(value[key], list) else [value[key]] for key in self.tags if key in value]
        return [clean(str(text)) for part in parts for text in part]

    def source(self) -> LabelSource:
        path, notes = self.path, []
        has_labels = any(row.label for row in self.rows)
        if self.other_results:
            counts = self.other_results.most_common()
            listed = ", ".join(f"{_KINDS.get(kind, kind)} ({count:,})" for kind, count in counts)
            tags = " and ".join(self.tags.values())
            mend = f"Only {tags} are read from Label Studio, as in a round's labelstudio/config.xml."
            if self.other_results.keys() & {"brush", "polygon"}:
                mend += " For masks, save the outlines as PNG files, each named as its image, and import that folder."
            if not has_labels:
                raise UserError(f"Nothing was imported from {path}, which has no choices, but {listed}. {mend}")
            notes.append(f"Passed over these results in {path.name}: {listed}. {mend}")
        if self.unanswered:
            lines = [f"{reason}: {count:,}" for reason, count in self.unanswered.most_common()]
            notes.append(f"These in {path.name} gave no label:\n{bullets(lines)}")
        if not (has_labels or notes):
            notes.append(f"{path.name} holds no task with a label.")
        return LabelSource(path.name, self.rows, path, notes)


def _kind(name: str) -> str:
    """Most tools have a twin that also names a class, as `rectanglelabels` is of `rectangle`."""
    return name.removesuffix("labels") or name
