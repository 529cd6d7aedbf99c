"""Several readers at one server."""

import pytest
from playwright.sync_api import expect

from diagnose import Project, UserError
from diagnose.labeling.claims import ABANDONED_SECONDS, Claims
from diagnose.labeling.messages import Answer, Claim, FromPage, Hold
from diagnose.labeling.session import LabelingSession
from diagnose.project.folder import ProjectFolder
from helpers import press, rows, wait_until, write_rows


def another(page, link):
    other = page.context.browser.new_page()
    other.goto(link)
    press(other)
    return other


def number(page):
    return int(page.text_content("#position").split()[1])


def test_three_browsers_share_a_batch_through_a_kill_and_a_plain_restart(clinic, serve_command, page):
    clinic.init("--set", "budget=12")
    clinic("next")
    ids, names = [row["id"] for row in rows(clinic.table)], ["first", "second", "third"]
    server, *links = serve_command(clinic, "--reader=first", "--reader=second", "--settler=third", readers=3)
    pages, given = [another(page, link) for link in links], set()

    def everyone_answers():
        numbers = [number(each) for each in pages]
        assert len(set(numbers)) == 3
        given.update((ids[at - 1], name, label) for at, name, label in zip(numbers, names, clinic.classes, strict=True))
        for each, key in zip(pages, "123", strict=True):
            each.keyboard.press(key)
        for each in pages:
            press(each)

    everyone_answers()
    everyone_answers()
    server.kill()
    server.wait()
    everyone_answers()
    for each in pages:
        expect(each.locator("#error")).to_contain_text("Not saved")
    assert pages[0].locator("#error code").count() == 1 and "`" not in pages[0].text_content("#error")
    assert serve_command(clinic, port=None, readers=3)[1:] == tuple(links)
    for each in pages:
        expect(each.locator("#notice")).to_contain_text("The server is back")
        expect(each.locator("#error")).to_be_hidden()
    everyone_answers()
    everyone_answers()
    assert sorted((row["id"], row["reader"], row["label"]) for row in clinic.records()[9:]) == sorted(given)
    assert len(given) == 12 and clinic.status()["pending"] == 0
    expect(pages[0].locator("#grid button")).to_have_count(4)
    pages[0].click("#next")
    expect(pages[0].locator("#job")).to_contain_text("Picking the next batch")
    expect(pages[0].locator("#round")).to_have_text("Round 2", timeout=120_000)
    expect(pages[1].locator("#notice")).to_contain_text("Round 1 has ended", timeout=15_000)


def test_blind_reads_are_settled_side_by_side_and_doubted_labels_are_checked(clinic, serve, page):
    clinic.init("--reads", 2, "--set", "budget=2", labeled=30)
    wrong = list(clinic.truth)[30]
    clinic("import", write_rows(clinic.folder / "wrong.csv", [{"path": wrong, "label": "ood"}]))
    clinic("next")
    link, settlers_link = serve(clinic, "first", settlers=["senior"])
    page.goto(link)
    press(page, "n")
    page.keyboard.type("<b>2 cysts?")
    page.reload()  # without Enter
    wait_until(lambda: "2 cysts" in clinic("history", "--image", rows(clinic.table)[0]["path"]), 10)
    press(page, "1", "1")
    expect(page.locator("#finished")).to_contain_text("2 wait for other readers")
    expect(page.locator("#queues")).not_to_contain_text("Disputes")
    senior = another(page, settlers_link)
    expect(senior.locator("#position")).to_have_text("Image 1 · no label")
    assert senior.input_value("#note") == ""
    press(senior, "3", "u", "2", "1")
    assert clinic.status()["tied"] == 1
    senior.get_by_role("button", name="Disputes").click()
    expect(senior.locator("#opinions button")).to_have_text(["firstliver<b>2 cysts?", "seniorkidney"])
    press(senior, "3")
    expect(senior.locator("#finished")).to_contain_text("All disputes are settled")
    project, first = Project(clinic.project), rows(clinic.table)[0]["path"]
    assert project.labels().set_index("path")["label"][first] == "spleen"
    assert "Note by first: <b>2 cysts?" in clinic("history", "--image", first)
    assert all(row["seconds"] > 0 for row in project.agreement(model=False)["readers"] if row["reader"] == "first")

    page.get_by_role("button", name="Doubted labels").click()
    page.click("#audit")
    expect(page.locator("#opinions")).to_contain_text("Confirm", timeout=120_000)
    doubted = rows(clinic.project / "audit/doubted.csv")
    press(page, "Enter")
    record = clinic.records()[-1]
    assert (record["kind"], record["reader"]) == ("review", "first")
    assert (record["id"], record["label"]) in [(row["id"], row["given"]) for row in doubted]

    # A bookmark has no token, and opens in a new tab.
    page.evaluate("sessionStorage.clear()")
    page.reload()
    expect(page.locator("#reader")).to_have_text("first")
    page.goto(settlers_link)
    expect(page.locator("#reader")).to_have_text("senior")
    page.evaluate("sessionStorage.clear()")
    page.reload()
    expect(page.locator("#who button")).to_have_text(["first", "senior"])


class Server:
    """A session on a clock that the test moves."""

    def __init__(self, clinic):
        self.clinic, self.time = clinic, 0
        self.restart()

    def restart(self):
        self.session = LabelingSession(ProjectFolder(self.clinic.project), is_shared=True)
        self.session.claims = Claims(self.clinic.project / ".diagnose/desks.json", lambda: self.time, is_shared=True)

    def claim(self, reader, count=1, **more):
        return self.session.claim(reader, Claim(page=reader, count=count, **more))["ids"]

    def answer(self, reader, key, label, **page):
        return self.session.answer(reader, FromPage(**page), [Answer(id=key, label=label)])


@pytest.fixture
def server(clinic):
    clinic.init("--set", "budget=2", labeled=30)
    clinic("next")
    return Server(clinic)


def test_an_abandoned_image_returns_and_a_restart_frees_none(server):
    first, second = server.claim("a"), server.claim("b")
    server.restart()
    assert first != second and server.claim("c") == []
    server.time += ABANDONED_SECONDS - 1
    server.session.hold("b", Hold(page="b", ids=second))
    server.time += 2
    assert server.claim("c", 2) == first
    assert server.session.hold("a", Hold(page="a", ids=first))["lost"] == first
    for reader, label in (("c", "liver"), ("a", "kidney")):  # the first comes back, and answers all the same
        server.session.answer(reader, FromPage(reader=reader), [Answer(id=first[0], label=label)])
    assert server.clinic.status()["tied"] == 1


def test_an_undo_leaves_the_other_readers_answer_and_a_repeat_is_recorded_once(server, clinic):
    (key,) = server.claim("a")
    for reader, label in (("a", "liver"), ("a", "liver"), ("b", "kidney"), ("b", ""), ("c", "")):
        server.answer(reader, key, label)
    assert Project(clinic.project).labels().set_index("id").loc[key, ["label", "reader"]].tolist() == ["liver", "a"]
    assert len(clinic.records()) == 30 + 3
    with pytest.raises(UserError, match="now signs as b"):
        server.session.answer("b", FromPage(reader="a"), [Answer(id=key, label="ood")])
    with pytest.raises(UserError, match="--settler"):
        server.answer("a", key, "ood", queue="disputes")


def test_a_doubted_label_is_corrected_and_undone(server, clinic):
    project, path = Project(clinic.project), next(iter(clinic.truth))
    project.label({path: "spleen"}, "a")
    key = project.audit()[1].set_index("path")["id"][path]
    assert key in server.claim("b", 24, queue="doubted")
    for given, stands in (("liver", "liver"), ("", "spleen"), ("skip", "spleen"), ("spleen", "spleen")):
        server.answer("b", key, given, queue="doubted")
        assert project.labels().set_index("id")["label"][key] == stands
    project.audit()
    server.restart()
    assert key not in server.claim("c", 24, queue="doubted")
