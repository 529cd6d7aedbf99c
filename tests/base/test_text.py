from diagnose.base.text import first_left_out


def test_only_the_first_file_left_out_is_named():
    assert first_left_out({"b.png": "it is empty", "a.png": "it is cut off"}) == (
        " The first file left out is b.png: it is empty."
    )
    assert first_left_out({}) == ""
