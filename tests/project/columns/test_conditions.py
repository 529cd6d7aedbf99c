"""What a condition means."""

import pytest

from diagnose import UserError
from diagnose.project.columns.conditions import meeting_each
from diagnose.project.columns.values import Columns
from diagnose.project.columns.words import words_of


class Given(Columns):
    """Columns whose items are numbered from 0."""

    def __init__(self, **columns):
        self._spellings = {name.casefold(): name for name in columns}
        self._names = list(columns)
        self._read = {
            name.casefold(): {at: cell if isinstance(cell, tuple) else (cell,) for at, cell in enumerate(cells) if cell}
            for name, cells in columns.items()
        }


def meeting(cells, *where, name="x"):
    return sorted(set.intersection(*meeting_each(Given(**{name: cells}), where, range(len(cells))).values()))


SITES = ["North", "north ", "South", "", "a=b", "Leeds, UK", '5" disc', "50%", "a|b", "__import__('os')", "=A1..2"]
AGES = ["1", "1.0", "45", "045Y", "006M", "100", "-3", "unknown", "", "1,200", "2e1", "7 mm"]
DATES = ["2020-03-04", "20200304", "4 March 2020", "March 5, 2020", "2020", "2021-01-01 10:30:00", "31.12.2019", "soon"]


@pytest.mark.parametrize(
    ("cells", "where", "expected"),
    [
        (SITES, ["x=NORTH"], [0, 1]),
        (SITES, [" X == south "], [2]),
        (SITES, ["x=north|south"], [0, 1, 2]),
        (SITES, ["x=north, south"], [0, 1, 2]),
        (SITES, ["x=north", "x=south"], [0, 1, 2]),
        (SITES, ["x=north", "x!=north"], []),
        (SITES, ["x!=north|south"], [4, 5, 6, 7, 8, 9, 10]),
        (SITES, ["x="], [3]),
        (SITES[:4], ["x!="], [0, 1, 2]),
        (SITES, ["x='Leeds, UK'"], [5]),
        (SITES, ["x=Leeds, UK|50%"], [5, 7]),
        *[(SITES, [f"x={SITES[at]}"], [at]) for at in range(4, 11)],
        (AGES, ["x=1.0"], [0, 1]),
        (AGES, ["x=45"], [2, 3]),
        (AGES, ["x=1,45"], [0, 1, 2, 3]),
        (AGES, ["x=46"], []),
        (AGES, ["x=unknown|100"], [5, 7]),
        *[(AGES, [f"x=7{mark}45"], [2, 3, 10, 11]) for mark in ("..", "-", " to ", ":")],
        (AGES, ["x=-5..0.5"], [4, 6]),
        (AGES, ["x=100.."], [5, 9]),
        (AGES, ["x>1", "x<45"], [10, 11]),
        (AGES, ["x>=1200"], [9]),
        (["0,5", "1,25", "1,250", "2"], ["x<=1.25"], [0, 1, 2]),
        (["0,5", "1,25", "1,250", "2"], ["x=0,5"], [0]),
        (["12345678901234567890", "12345678901234567891"], ["x=12345678901234567891"], [1]),
        (["2a", "2b", "3"], ["x=2a"], [0]),
        (DATES, ["x=2020-03-04"], [0, 1, 2]),
        (DATES, ["x=2020"], [0, 1, 2, 3, 4]),
        (DATES, ["x=mar 2020"], [0, 1, 2, 3]),
        (DATES, ["x=2020-03-05..2021"], [3, 5]),
        (DATES, ["x=20191231-20200304"], [0, 1, 2, 6]),
        (DATES, ["x>2020"], [5]),
        (DATES, ["x<2020-03-05"], [0, 1, 2, 6]),  # "2020" may be later
        (["03/04/2020", "13/04/2020", "04/03/2020"], ["x>=2020-04"], [0, 1]),
        (["03/04/2020", "04/13/2020", "04/03/20"], ["x>=2020-04"], [1, 2]),
        (["03/04/2020", "04/03/2020"], ["x=03/04/2020"], [0]),
        ([("CC", "MLO"), "CC", "MLO"], ["x=mlo"], [0, 2]),
        ([("CC", "MLO"), "CC", "MLO"], ["x!=mlo"], [1]),
        (["A MASS.", "massive", "Œdème, mass-like", "amass"], ["x~mass"], [0, 2]),
        (["A MASS.", "massive", "Œdème, mass-like", "amass"], ["x~mass*"], [0, 1, 2]),
        (["A MASS.", "massive", "Œdème, mass-like", "amass"], ["x~œdeme|amass"], [2, 3]),
        (["pleural\neffusion", "effusion, pleural", "右侧气胸"], ["x~pleural effusion"], [0]),
        (["pleural\neffusion", "effusion, pleural", "右侧气胸"], ["x~pleural", "x~effusion"], [0, 1]),
        (["pleural\neffusion", "effusion, pleural", "右侧气胸"], ["x~气胸"], [2]),
        (["No mass.", "Mass.", "Clear.", ""], ["x~mass"], [0, 1]),
        (["No mass.", "Mass.", "Clear.", ""], ["x~+mass"], [1]),
        (["No mass.", "Mass.", "Clear.", ""], ["x!~mass"], [2]),
    ],
)
def test_a_condition_is_met_by(cells, where, expected):
    assert meeting(cells, *where) == expected


def test_a_column_of_dates_may_hold_a_spreadsheets_count_of_days():
    days = ["43831", "43891.75", "43921", "43922", "2020-03-15"]  # 1 January, 1 and 31 March, and 1 April 2020
    assert meeting(days, "StudyDate=2020-03", name="StudyDate") == [1, 2, 4]
    assert meeting(days[:4], "Datum<2020-03-01", name="Datum") == [0]
    assert meeting(days[:4], "x>2021") == [0, 1, 2, 3]
    assert meeting(["2020-01-05", "2020-03-02", "43891"], "x=2020-03") == [1, 2]


def test_a_name_may_hold_a_sign():
    assert meeting(["yes", "no"], "size>5mm=yes", name="size>5mm") == [0]


@pytest.mark.parametrize(
    ("cells", "where", "message"),
    [
        (SITES, "xx=north", "Unknown column 'xx'. Did you mean 'x'"),
        (SITES, "x=nroth", "No image has 'nroth' under 'x'. Did you mean 'North'"),
        (SITES, "x=north|suoth", "No image has 'suoth'.* Did you mean 'South'"),
        (SITES, "x=leeds", "write x~leeds"),
        (SITES, "x=n%", "No image has 'n%'"),
        (SITES, "x=' OR 1=1 --", "No image has"),
        (SITES, "x~.*", "lacks one"),
        (SITES, "x~leds", "contains 'leds'. Did you mean 'leeds'"),
        (SITES, "x>3", "has neither"),
        (SITES, "x>", "lacks a value"),
        (SITES, "north", "is no condition"),
        (SITES, "=north", "is no condition"),
        (AGES, "x>old", "'old' is no number"),
        (AGES, "x=60..40", "ends before it begins"),
        (DATES, "x>2020-13-01", "is no date"),
        (DATES[:6], "x>03/04/2020", "day or the month comes first in '03/04/2020'. Write it"),
        (["03/04/2020", "04/03/2020"], "x>2020-03-10", "day or the month comes first.*Save the table"),
    ],
)
def test_an_unclear_condition_is_named(cells, where, message):
    with pytest.raises(UserError, match=message):
        meeting(cells, where)


@pytest.mark.parametrize(
    ("text", "is_affirmed"),
    [
        ("Small left pneumothorax.", True),
        ("No effusion. Pneumothorax of 1.5 cm.", True),
        ("No effusion, but a pneumothorax", True),
        ("No effusion, with a small pneumothorax", True),
        ("No fracture\nPneumothorax on the left", True),
        ("No significant change in the pneumothorax.", True),
        ("A pneumothorax cannot be excluded.", True),
        ("Pneumothorax without effusion.", True),
        ("Pneumothorax, effusion not seen.", True),
        ("Pneumothorax has partially resolved.", True),
        ("No pneumothorax yesterday. Now a pneumothorax.", True),
        ("No pneumothorax.", False),
        ("There is no focal consolidation, effusion or\npneumothorax.", False),
        ("NEGATIVE FOR PNEUMOTHORAX", False),
        ("Pneumothorax is not clearly seen.", False),
        ("The pneumothorax has resolved.", False),
        ("Effusion: small\nPneumothorax: none", False),
        ("Kein Erguss, kein Pneumothorax.", False),
    ],
)
def test_a_denial_is_told_from_a_finding(text, is_affirmed):
    assert meeting([text], "x~+pneumothorax") == [0] * is_affirmed
    assert ("pneumothorax" in words_of(text)) == is_affirmed
