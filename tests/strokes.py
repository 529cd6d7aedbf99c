"""A reader's hand on the page, and what its strokes must cover, worked out without the page's code."""

import itertools

import numpy as np
from matplotlib.path import Path
from playwright.sync_api import expect

from diagnose.imaging.masks import UNJUDGED
from diagnose.imaging.masks.writing import colour_of

_ON_THE_EDGE = 5e-5  # in pixels. The browser rounds a pointer's place, so a centre this near an edge may go either way
_READ_CANVAS = "c => [c.height, c.width, [...c.getContext('2d').getImageData(0, 0, c.width, c.height).data].join()]"


def go_to_slice(page, number):
    page.locator("#slider").fill(str(number))
    expect(page.locator("#picture")).not_to_have_class("picture stale")


def on_screen(page, overlay="#overlay"):
    """The classes that the overlay's colours show."""
    height, width, text = page.locator(overlay).evaluate(_READ_CANVAS)
    colours = np.array(text.split(","), np.uint8).reshape(height, width, 4)
    mask = np.zeros((height, width), np.uint8)
    for value in (1, 2, UNJUDGED):
        mask[(colours == (*colour_of(value), 255)).all(2)] = value
    assert np.array_equal(mask > 0, colours[..., 3] > 0)
    return mask


def beyond_stroke(shape, points, size, aspect=1.0):
    """How far each pixel's centre lies outside a round brush's stroke, in widths of a pixel."""
    scale = np.array([1, aspect])
    centres = (np.stack(np.indices(shape)[::-1], -1) + 0.5) * scale
    distances = []
    for start, end in itertools.pairwise(np.array([points[0], *points]) * scale):
        way = end - start
        share = np.clip((centres - start) @ way / max(way @ way, 1e-12), 0, 1)
        distances.append(np.linalg.norm(centres - start - share[..., None] * way, axis=-1))
    return np.min(distances, 0) - size / 2


def under_brush(shape, points, size, aspect=1.0):
    beyond = beyond_stroke(shape, points, size, aspect)
    assert np.abs(beyond).min() > _ON_THE_EDGE, "choose other points"
    return beyond < 0


def in_polygon(shape, corners):
    centres = np.stack(np.indices(shape)[::-1], -1).reshape(-1, 2) + 0.5
    return Path(corners).contains_points(centres).reshape(shape)


class Hand:
    """Points are (x, y) in the pixels of a picture, which is found where the browser has laid it out."""

    def __init__(self, page, picture="#picture"):
        self.page, self.picture, self.browser = page, page.locator(picture), page.context.new_cdp_session(page)

    def places(self, points):
        box, (width, height) = self.picture.bounding_box(), self.picture.evaluate("c => [c.width, c.height]")
        return [
            {"x": box["x"] + x / width * box["width"], "y": box["y"] + y / height * box["height"]} for x, y in points
        ]

    def drag(self, *points, kind="mouse", button="left", lifts=True):
        """With a mouse or a pen. It jumps from point to point, as a fast hand does."""
        first, *others = self.places(points)
        self.send("mouseMoved", first, kind, "none")
        self.send("mousePressed", first, kind, button)
        for place in others:
            self.send("mouseMoved", place, kind, button)
        if lifts:
            self.send("mouseReleased", [first, *others][-1], kind, button)

    def click(self, *points, **how):
        for point in points:
            self.drag(point, **how)

    def send(self, action, place, kind="mouse", button="left"):
        buttons = 0 if action == "mouseReleased" else {"none": 0, "left": 1, "right": 2, "middle": 4}[button]
        event = {"type": action, "pointerType": kind, "button": button, "buttons": buttons, "clickCount": 1}
        self.browser.send("Input.dispatchMouseEvent", event | place)

    def touch(self, *moments):
        """Each moment has a point for each finger that is down. All are lifted at the end."""
        moments, fingers = [self.places(moment) for moment in moments], 0
        for moment in [*moments, []]:
            action = "touchStart" if len(moment) > fingers else "touchMove" if moment else "touchEnd"
            points = [place | {"id": finger} for finger, place in enumerate(moment)]
            self.browser.send("Input.dispatchTouchEvent", {"type": action, "touchPoints": points})
            fingers = len(moment)

    def rub(self, *points):
        """With the other end of a pen, which Chromium's own input cannot turn over."""
        places = [{"clientX": place["x"], "clientY": place["y"]} for place in self.places(points)]
        events = [("down", places[0], 5, 32), *(("move", place, -1, 32) for place in places), ("up", places[-1], 5, 0)]
        for kind, place, button, buttons in events:
            pen = {"pointerId": 1, "pointerType": "pen", "button": button, "buttons": buttons}
            self.picture.dispatch_event(f"pointer{kind}", pen | place)

    def stroke_by_finger(self, *points):
        self.touch(*([point] for point in points))

    def set_size(self, size):
        """By the keys."""
        while (now := int(self.page.locator("#brush-text").text_content().split()[0])) != size:
            self.page.keyboard.press("]" if now < size else "[")
