"""What a hunt reads in reports."""

import math

import pytest

from diagnose.project.hunting.text import ClassName, WordShares, telling_words, word_score


@pytest.mark.parametrize(
    "name, text, share",
    [
        ("Pneumothorax", "Small left PNEUMOTHORAX.", 1),
        ("pneumothorax", "Bilateral pneumothoraces. No effusion.", 1),
        ("pneumothorax", "No effusion or pneumothorax.", 0),
        ("pneumothorax", "The pneumothorax has resolved.", 0),
        ("pneumothorax", "No effusion, but a pneumothorax.", 1),
        ("Pleural_Thickening", "Apical thickening.", 0.5),
        ("PleuralThickening", "Pleural thickening.", 1),
        ("glioma_tumor", "Suspected glioma.", 1),
        ("glioma_tumor", "A tumor.", 0),
        ("no_tumor", "No tumor is seen.", 1),
        ("no_tumor", "A tumor is seen.", 0),
        ("mass", "Two masses.", 1),
        ("mass", "Massive effusion.", 0),
        ("3", "Retinopathy, grade 3.", 1),
        ("3", "Seen 3 weeks ago.", 0),
        ("+", "+", 1),
        ("+", "a + b", 0),
    ],
)
def test_a_name_counts_where_a_text_affirms_it(name, text, share):
    assert ClassName(name, ["pituitary_tumor", "4"]).mention(text) == share


def test_a_word_tells_if_several_cases_share_it_and_few_others_until_it_leads_to_misses():
    cases = [{"lungs", "visceral", "smith"}, {"lungs", "visceral"}, {"lungs"}]
    pool = [{"lungs", "visceral"}] + [{"lungs"}] * 397
    telling = telling_words(cases, WordShares(pool, []))
    assert telling == {"visceral": pytest.approx(math.log((2 / 3) / (2 / 400)))}
    assert (word_score("A visceral line.", telling), word_score("No visceral line.", telling)) == (*telling.values(), 0)
    assert not telling_words(cases, WordShares(pool, [{"visceral"}] * 5))
