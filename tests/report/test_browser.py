"""The pages in a real Chromium, offline."""

import shutil

import pytest

from bisector.report.index import IndexRow, row_of, write_index
from bisector.report.saving import write_up
from tests.support import results

CHROMIUM = next(
    filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None
)
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="no Chromium on PATH")

# Each piece of text, with the contrast (as WCAG defines it) against what lies behind it.
CONTRASTS = """() => {
  const luminance = colour => {
    const [r, g, b] = colour.match(/[\\d.]+/g).map(v => v / 255)
      .map(v => v <= 0.04045 ? v / 12.92 : ((v + 0.055) / 1.055) ** 2.4);
    return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
  };
  const behind = node => {
    const colour = getComputedStyle(node).backgroundColor;
    return colour === 'rgba(0, 0, 0, 0)' ? behind(node.parentElement) : colour;
  };
  return [...document.querySelectorAll('main *:not(title)')]
    .filter(node => [...node.childNodes].some(child => child.data?.trim()))
    .map(node => {
      const style = getComputedStyle(node);
      const ink = luminance(node instanceof SVGElement ? style.fill : style.color);
      const paper = luminance(behind(node));
      return [node.textContent, Math.max(ink / paper, paper / ink)];
    });
}"""
OFF_THE_PAGE = """() => [...document.querySelectorAll('main *:not(pre *)')].filter(node => {
  const box = node.getBoundingClientRect();
  return box.width && (box.left < 0 || box.right > document.documentElement.clientWidth);
}).map(node => node.outerHTML.slice(0, 80))"""


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    folder = tmp_path_factory.mktemp("out")
    awkward = results.saying(results.AWKWARD + "long" * 40)
    awkward.issue = "awkward"
    samples = [results.answered(), results.inconclusive(), awkward]
    for result in samples:
        write_up(result, folder / result.issue)
    failed = IndexRow(issue="7", state="error", headline="unknown key")
    write_index([*map(row_of, samples), failed], ["7 failed."], folder)
    return folder


@pytest.fixture(scope="module")
def page():
    api = pytest.importorskip("playwright.sync_api", reason="Playwright is not installed")
    with api.sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM)
        yield browser.new_page(offline=True)
        browser.close()


@pytest.mark.parametrize(("scheme", "width"), [("light", 1100), ("dark", 760), ("light", 340)])
def test_pages_are_readable(page, out, scheme, width):
    page.emulate_media(color_scheme=scheme)
    page.set_viewport_size({"width": width, "height": 700})
    for name in ("1207/report.html", "range/report.html", "awkward/report.html", "index.html"):
        page.goto((out / name).as_uri())
        page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
        paper = page.evaluate("getComputedStyle(document.body).backgroundColor")
        assert (paper == "rgb(255, 255, 255)") == (scheme == "light")
        contrasts = page.evaluate(CONTRASTS)
        assert len(contrasts) > 20
        assert [text for text, ratio in contrasts if ratio < 4.5] == [], name
        assert page.evaluate(OFF_THE_PAGE) == [], name


def test_a_page_loads_nothing_else_and_shows_markup_as_text(page, out):
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    page.goto(url := (out / "awkward/report.html").as_uri())
    assert requests == [url]
    assert page.locator("script, img, link").count() == 0
    assert page.inner_text("h1").startswith("<script>document.title='ran'</script> <img src=x>")


def test_the_index_leads_to_the_answer_and_its_picture(page, out):
    page.set_viewport_size({"width": 1100, "height": 700})
    page.goto((out / "index.html").as_uri())
    page.get_by_role("link", name="1207", exact=True).click()
    assert page.inner_text(".answer").startswith("Broken by")
    crash, clean = (
        page.locator(f".side-by-side .of-{each}").bounding_box() for each in ("bad", "good")
    )
    assert crash["y"] == clean["y"]
    assert page.locator(".releases > svg .mark").count() == 10
    line = page.locator(".lane").first
    assert line.locator(".mark").count() == len(results.broken_by().stretches[0].points)
    axis, belief = (line.locator(each).bounding_box() for each in (".axis", ".belief"))
    assert (belief["x"] - axis["x"]) / axis["width"] == pytest.approx(263 / 412, abs=0.01)
