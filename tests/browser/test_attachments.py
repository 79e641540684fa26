"""Attachments in the page, in a real browser that fails on a breach of the policy or a request."""

import json

from tests.support.attachments import answer, encoded, image, image_part, pdf, spec


def test_an_opened_row_draws_raster_images_and_describes_the_rest(project, provider, visit):
    provider.answer = answer
    project.write("a.png", image(size=(400, 300)))
    project.write("terms.pdf", pdf())
    drawing = encoded(b'<svg xmlns="http://www.w3.org/2000/svg"><script>console.log(1)</script></svg>')
    others = [f"data:image/svg+xml;base64,{drawing}", f"data:image/png;base64,{drawing}", f"{provider.root}/a.png"]
    project.write("data.jsonl", json.dumps({"id": 1, "path": "a.png", "others": list(map(image_part, others))}))
    user, steps = '["Total?", attach(path), attach("terms.pdf")]', "score s = legible(attach(path), output)"
    project.write("spec.eval", spec(provider, user, steps))
    assert project.cli_in_thread("run", "spec.eval", "--out", "r.html").code == 0
    page = visit(project.folder / "r.html", "#row=1")
    picture = page.locator("dialog img")
    assert picture.evaluate("async (it) => (await it.decode(), it.naturalWidth)") == 400
    captions = page.locator("dialog figcaption").all_inner_texts()
    assert len(captions) == 5 and captions[3] == "image a.png, 361 kB" and captions[4].startswith("PDF terms.pdf, ")
    page.locator("dialog summary").first.click()
    page.locator("dialog .turn").first.wait_for()
    assert "base64" not in page.locator("body").inner_text()
    assert picture.bounding_box()["height"] < 300
    picture.click()
    assert picture.bounding_box()["height"] == 300
