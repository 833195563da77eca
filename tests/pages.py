"""Rows for the tests of the report's page, and ways to read and measure it in a browser."""

import re
from pathlib import Path

import families
import numpy as np
import pandas as pd
from command import run

SIZE = 6000
#: A name that would be obeyed if it reached HTML or a template as it is, and how the page shows it.
ODD = '"; --</script><b id=x>{{1}}\x1b[2J\u200c\u3000&amp;'
ODD_SHOWN = ODD.replace("\x1b", r"\x1b")
LONG_NAMES = [f"gradient_boosted_trees_{index}_with_all_of_the_features" for index in range(5)]
MOST_PAGE_BYTES = 3e6

#: This finds what pokes out of the window, is cut by its box or has a number that wraps, and the
#: size of the smallest text.
MEASURE = """() => {
  const visible = [...document.querySelectorAll("main *")].filter((e) => e.checkVisibility());
  const pokesOut = (e) => e.getBoundingClientRect().right > document.body.offsetWidth + 1;
  const overflows = (e) => e.matches(".sheet, th, td") && e.scrollWidth > e.clientWidth + 1;
  const cut = visible.filter((e) => !e.closest("svg") && (pokesOut(e) || overflows(e)));
  const withText = visible.filter((e) => e.innerText);
  const fontSizes = withText.map((e) => parseFloat(getComputedStyle(e).fontSize));
  const wrapsNumber = (e) => [...e.childNodes].some((node) => {
    return [...(node.data ?? "").matchAll(/(?<!\\S)-?\\d[\\d.,e%-]*(?!\\S)/g)].some((match) => {
      const range = new Range();
      range.setStart(node, match.index);
      range.setEnd(node, match.index + match[0].length);
      return new Set([...range.getClientRects()].filter((r) => r.width).map((r) => r.top)).size > 1;
    });
  });
  cut.push(...visible.filter((e) => e.matches("td, td span, dd") && wrapsNumber(e)));
  return { cut: cut.map((e) => e.outerHTML.slice(0, 200)), smallestFont: Math.min(...fontSizes) };
}"""


def make_rows():
    """The best model is "score". All models are weak in the city with the odd name."""
    random = np.random.default_rng(0)
    rows = pd.DataFrame(
        {
            "label": random.integers(0, 2, SIZE),
            "city": random.choice(["Oslo", "Bath", ODD], SIZE),
            "t": 1.7e9 + 86_400 * (np.arange(SIZE) % 250),
        }
    )
    rows["score"] = random.normal(rows.label * np.where(rows.city == ODD, 0.7, 2))
    for index, name in enumerate([ODD, *LONG_NAMES]):
        rows[name] = rows.score + random.normal(0, 0.5 + index / 4, SIZE)
    return rows


ROWS = make_rows()
Y = ROWS.label.to_numpy()


def click_rows(size=400_000):
    """Return rows of which 0.2% are positive. Each user has 20, and is in one country."""
    labels, scores = families.draw("ctr", size, dtype=float)
    users = np.arange(size) // 20
    countries = np.array(["de", "de", "fr", "jp"])[users % 4]
    return pd.DataFrame({"label": labels, "score": scores, "user": users, "country": countries})


def write_page(source, *flags):
    """Write the page of a DataFrame, or of the saved state at a path, and return its address."""
    if isinstance(source, pd.DataFrame):
        source.to_parquet("rows.parquet")
        run("report", "rows.parquet", *flags, "--html", "page.html")
    else:
        run("show", source, *flags, "--html", "page.html")
    return Path("page.html").absolute().as_uri()


def shown_counts(page):
    """Return the true and the false positives that the page shows."""
    return [int(page.inner_text(f"#{name}").replace(",", "")) for name in ("tp", "fp")]


def true_counts(page, labels=Y, scores=ROWS.score):
    """Count the true and the false positives at the threshold in the page's box."""
    flagged = np.asarray(scores, float) >= float(page.input_value("#threshold"))
    labels = np.asarray(labels)
    return [int((flagged & (labels == 1)).sum()), int((flagged & (labels == 0)).sum())]


def numbers_in(text):
    """Return the numbers in a text, with each percentage as a share."""
    found = re.findall(r"([-+]?\d[\d.]*(?:e-?\d+)?)(%?)", text)
    return [float(number.rstrip(".")) / (100 if sign else 1) for number, sign in found]


def drawn_points(page, selector):
    """Return the corners of a chart's line, from (0, 0) at the bottom left to (1, 1)."""
    x = y = 0
    points = []
    commands = page.locator(selector).first.get_attribute("d")
    for letter, first, second in re.findall(r"([MLHV])(-?\d+) ?(-?\d*)", commands):
        if letter == "H":
            x = int(first)
        elif letter == "V":
            y = int(first)
        else:
            x = int(first)
            y = int(second)
        points.append((x / 1000, 1 - y / 1000))
    return np.array(points)


def assert_nothing_is_cut(page, most_sheets):
    for width in (1200, 700, 340):
        page.set_viewport_size({"width": width, "height": 800})
        page.evaluate("new Promise(requestAnimationFrame)")
        on_screen = page.evaluate(MEASURE)
        assert on_screen["cut"] == [], on_screen["cut"]
        assert on_screen["smallestFont"] >= 10
    # This is A4 within the margins. The listener measures just before the sheets are laid out.
    page.set_viewport_size({"width": 703, "height": 800})
    page.evaluate(f"addEventListener('beforeprint', () => window.onPaper = ({MEASURE})())")
    sheets = len(re.findall(rb"/Type /Page\b", page.pdf(format="A4")))
    assert page.evaluate("onPaper")["cut"] == []
    assert 0 < sheets <= most_sheets, sheets
