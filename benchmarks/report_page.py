"""How long the page takes to write, open and filter at 10,000 rows, beside the same page at 100.

python -m benchmarks.report_page             prints the table
python -m benchmarks.report_page --picture   redraws docs/images/report.png
"""

import statistics
import sys
import tempfile
import time
from pathlib import Path

from tabulate import tabulate

from benchmarks.report_sample import Script, write_project
from tests.support.browser import advice, find_browser, launched
from tests.support.project import Project
from tests.support.provider import Provider

SIZES = (100, 10_000)
TRIES = 5
PICTURE = Path(__file__).parents[1] / "docs" / "images" / "report.png"

CHOICES = {
    "filter by worse": "show=worse",
    "filter by score, value and slice": "score=policy_kept&value=incorrect (0)&slice=0:refunds",
    "sort by most worsened": "sort=worse",
    "first search": "q=store credit",
    "later search": "q=half price",
    "open a row": "row=1077",
}

# Milliseconds until the frame that shows the result has been drawn.
PAINTED = "new Promise((done) => requestAnimationFrame(() => setTimeout(done)))"
DRAWN = f"""(async () => {{
  while (!document.querySelector(".rows[aria-busy=false]")) await new Promise((go) => setTimeout(go));
  await {PAINTED};
}})()"""
OPENED = f"async () => (await {DRAWN}, performance.now())"
CHOSEN = f"""async (choice) => {{
  const start = performance.now();
  await new Promise((done) => (addEventListener("hashchange", done, {{ once: true }}), (location.hash = choice)));
  while (choice.startsWith("row") && !document.querySelector("dialog").open) await new Promise((go) => setTimeout(go));
  await {DRAWN};
  return performance.now() - start;
}}"""


def written(folder, rows, slow=False):
    """The page of a new run, and the seconds that `evaldsl report` took."""
    folder.mkdir()
    project = Project(folder)
    with Provider(Script(slow=slow)) as provider:
        write_project(folder, provider.url, rows)
        ran = project.process("run", "support.eval", "--name", "new-prompts", "--tag", "branch=prompts")
        assert ran.code in (0, 1), ran.said
    start = time.perf_counter()
    assert project.process("report", "--out", "report.html").code == 0
    return folder / "report.html", time.perf_counter() - start


def timings(browser, path, rows):
    page = browser.new_page(viewport={"width": 1280, "height": 900})
    page.goto(path.as_uri())
    found = {"open": page.evaluate(OPENED)}
    assert page.inner_text(".status") == f"{rows:,} rows"
    page.evaluate("document.getElementById('rows').scrollIntoView()")
    found |= {name: page.evaluate(CHOSEN, choice) for name, choice in CHOICES.items()}
    page.close()
    return found


def measure(browser, folder):
    pages = {rows: written(folder / str(rows), rows) for rows in SIZES}
    tries = [{rows: timings(browser, pages[rows][0], rows) for rows in SIZES} for _ in range(TRIES)]
    lines = [
        ["file, MB", *(path.stat().st_size / 1e6 for path, _ in pages.values())],
        ["write, s", *(seconds for _, seconds in pages.values())],
        *(
            [f"{name}, ms", *(statistics.median(times[rows][name] for times in tries) for rows in SIZES)]
            for name in ("open", *CHOICES)
        ),
    ]
    headers = ["", *(f"{rows:,} rows" for rows in SIZES), "ratio"]
    print(tabulate([[*line, line[2] / line[1]] for line in lines], headers, "github", floatfmt=".1f"))


def draw(browser, folder):
    path, _ = written(folder / "picture", 400, slow=True)
    page = browser.new_page(viewport={"width": 1200, "height": 1060}, device_scale_factor=1.5)
    page.goto(path.as_uri())
    last = page.locator(".metric").first.bounding_box()
    clip = {"x": 0, "y": 0, "width": 1200, "height": last["y"] + last["height"] + 10}
    page.screenshot(path=PICTURE, clip=clip, full_page=True)


if __name__ == "__main__":
    with launched(find_browser() or sys.exit(advice())) as browser, tempfile.TemporaryDirectory() as folder:
        if "--picture" in sys.argv:
            draw(browser, Path(folder))
        else:
            measure(browser, Path(folder))
