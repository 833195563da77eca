"""The report's page, in a real browser that is offline."""

import re
from pathlib import Path

import families
import numpy as np
import pandas as pd
import pytest
from pages import (
    LONG_NAMES,
    MOST_PAGE_BYTES,
    ODD,
    ODD_SHOWN,
    ROWS,
    SIZE,
    Y,
    assert_nothing_is_cut,
    click_rows,
    shown_counts,
    true_counts,
    write_page,
)
from processes import ROOT
from sklearn.metrics import precision_recall_curve, roc_auc_score


def rows_of_classes(count):
    """Return rows with a list of logits each. The last class is the weakest."""
    random = np.random.default_rng(0)
    labels = random.integers(0, count, SIZE)
    strengths = np.full(count, 3)
    strengths[-1] = 1
    logits = random.normal(np.eye(count)[labels] * strengths)
    return pd.DataFrame({"label": labels, "score": logits.tolist()})


def test_it_opens_with_plain_sentences_and_names_stay_text(open_page):
    page = open_page(ROWS, "--score", "score", "--score", ODD, "--by", "city", "--threshold", 1)
    how_good, better, weakest, read = page.locator("#opening p").all_text_contents()
    auc = roc_auc_score(Y, ROWS.score)
    lead = auc - roc_auc_score(Y, ROWS[ODD])
    assert f"{auc:.1%} of the time" in how_good
    assert better.startswith(f"score is better than {ODD_SHOWN}: its AUC is higher by {lead:.4f}")
    assert f"beyond noise is {ODD_SHOWN}," in weakest
    assert read.startswith("Labels are from 'label'; 1 is positive.")
    assert page.locator("#roc .legend span").all_text_contents() == ["score", ODD_SHOWN]
    assert page.locator(".group .lower th").text_content() == ODD_SHOWN
    assert page.locator("#x").count() == 0


def test_a_typed_threshold_gives_exact_counts(open_page):
    page = open_page(ROWS)
    for typed in ("0.5", "-99", "99", repr(float(ROWS.score[0]))):
        page.fill("#threshold", typed)
        assert shown_counts(page) == true_counts(page)
        assert page.inner_text("#status") == "These counts are exact."
    tp, fp = shown_counts(page)
    assert page.inner_text("#fn") == f"{(Y == 1).sum() - tp:,}"
    assert page.inner_text("#tn") == f"{(Y == 0).sum() - fp:,}"
    for typed in ("half", "1,000"):
        page.fill("#threshold", typed)
        assert "Type a number" in page.inner_text("#status")


@pytest.mark.slow
def test_the_slider_moves_the_threshold(open_page):
    page = open_page(ROWS)
    page.focus("#slider")
    thresholds = set()
    for key in ("Home", "PageUp", "ArrowRight", "PageUp", "End"):
        page.keyboard.press(key)
        assert shown_counts(page) == true_counts(page)
        thresholds.add(page.input_value("#threshold"))
    assert len(thresholds) == 5


@pytest.mark.slow
def test_a_threshold_is_found_from_a_precision_or_a_recall(open_page):
    page = open_page(ROWS)
    page.fill("#threshold", "0,5")
    page.type("#wanted-precision", "900")
    assert page.input_value("#threshold") == "0,5"

    precision, recall, _ = precision_recall_curve(Y, ROWS.score)
    page.fill("#wanted-precision", "90%")
    tp, fp = shown_counts(page)
    assert [tp, fp] == true_counts(page)
    assert tp == round(recall[precision >= 0.9].max() * Y.sum())
    page.fill("#wanted-recall", "0.95")
    tp, fp = shown_counts(page)
    assert tp / (tp + fp) == pytest.approx(precision[recall >= 0.95].max())


@pytest.mark.slow
def test_a_threshold_is_copied_whole_with_its_sign(open_page):
    page = open_page(ROWS)
    page.fill("#threshold", "-5.9e-08")
    page.click("#copy")
    page.fill("#wanted-recall", "")
    page.keyboard.press("Control+V")
    assert page.input_value("#wanted-recall") == "-5.9e-08"

    lowest_threshold = page.locator(".gains tbody tr").last.locator("td").first
    lowest_threshold.dblclick()
    assert page.evaluate("String(getSelection())").strip() == repr(float(ROWS.score.min()))
    assert lowest_threshold.inner_text().startswith("-")


@pytest.mark.slow
@pytest.mark.parametrize(("family", "flags"), [("balanced", []), ("collapse", ["--adaptive"])])
def test_counts_are_exact_or_say_how_far_off_they_may_be(open_page, family, flags):
    labels, scores = families.draw(family, 400_000, dtype=float)
    page = open_page(pd.DataFrame({"label": labels, "score": scores}), *flags)
    stated_errors = []
    for threshold in np.quantile(scores, np.linspace(0.01, 0.99, 15)).tolist():
        page.fill("#threshold", repr(threshold))
        match = re.search(r"up to ([\d,]+) rows", page.inner_text("#status"))
        stated_error = int(match[1].replace(",", "")) if match else 0
        error = abs(sum(shown_counts(page)) - sum(true_counts(page, labels, scores)))
        assert error <= stated_error
        stated_errors.append(stated_error)
    assert 0 < max(stated_errors) < 2000
    assert Path("page.html").stat().st_size < MOST_PAGE_BYTES


@pytest.mark.slow
def test_the_curves_show_the_threshold_and_their_values(open_page):
    page = open_page(ROWS, "--threshold", 1)
    fpr = (ROWS.score[Y == 0] >= 1).mean()
    recall = (ROWS.score[Y == 1] >= 1).mean()
    plot = page.locator("#roc .plot")
    plot.scroll_into_view_if_needed()
    box = plot.bounding_box()
    dot = plot.locator(".chosen").bounding_box()
    x = dot["x"] + dot["width"] / 2
    y = dot["y"] + dot["height"] / 2
    assert (x - box["x"]) / box["width"] == pytest.approx(fpr, abs=0.01)
    assert 1 - (y - box["y"]) / box["height"] == pytest.approx(recall, abs=0.01)

    page.mouse.move(x, y)
    readout = plot.locator(".readout").inner_text()
    assert float(re.search(r"recall ([\d.]+)%", readout)[1]) == pytest.approx(100 * recall, abs=1)
    plot.focus()
    page.keyboard.press("ArrowUp")
    page.keyboard.press("Enter")
    tp, fp = shown_counts(page)
    assert [tp, fp] == true_counts(page)
    assert tp > recall * Y.sum()


@pytest.mark.slow
def test_after_going_back_the_model_and_the_counts_agree(open_page):
    page = open_page(ROWS, "--score", "score", "--score", ODD)
    page.select_option("#series", index=1)
    page.fill("#threshold", "0.25")
    page.keyboard.press("Tab")
    page.goto("about:blank")
    page.go_back()
    assert page.input_value("#series") == ODD_SHOWN
    assert page.input_value("#threshold") == "0.25"
    assert shown_counts(page) == true_counts(page, Y, ROWS[ODD])


@pytest.mark.slow
def test_a_reload_keeps_the_threshold_unless_the_file_is_another_report(open_page):
    page = open_page(ROWS, "--threshold", 1)
    page.fill("#threshold", "0.25")
    page.get_by_role("link", name="ROC curve").click()
    page.reload()
    assert page.input_value("#threshold") == "0.25"
    write_page(ROWS.assign(score=ROWS.score + 600), "--threshold", 601)
    page.reload()
    assert page.input_value("#threshold") == "601"


def rows_in_cities(names):
    """Return the usual rows, dealt among these cities and then others, 63 in all."""
    cities = [*names, *(f"town {index}" for index in range(63 - len(names)))]
    return ROWS.assign(city=np.resize(cities, SIZE))


@pytest.mark.slow
def test_a_search_ignores_case_and_accents(open_page):
    typed = {
        "İstanbul": "istanbul",
        "São Paulo": "sao paulo",
        "Diyarbak\N{LATIN SMALL LETTER DOTLESS I}r": "DIYARBAKIR",
        "Łódź": "lodz",
        "Zurich": "zürich",
    }
    page = open_page(rows_in_cities(typed), "--by", "city")
    for name, text in typed.items():
        page.get_by_role("searchbox").fill(text)
        assert page.locator(".group tbody th").all_text_contents() == [name]


@pytest.mark.slow
def test_a_folded_table_is_printed_whole_and_then_folds_again(open_page):
    page = open_page(rows_in_cities([]), "--by", "city")
    count = "document.querySelectorAll('.group tbody tr').length"
    page.evaluate(f"addEventListener('beforeprint', () => window.printedRows = {count})")
    page.pdf()
    assert page.evaluate("printedRows") == 63
    assert page.evaluate(count) == 10


@pytest.mark.slow
def test_right_to_left_names_keep_their_order(open_page):
    first = "נתניה"
    second = "القاهرة"
    rows = ROWS.assign(**{first: ROWS[ODD], second: ROWS.score})
    page = open_page(rows, "--score", f"{first},{second}")
    left_of_word = """(element, word) => {
      const walker = document.createTreeWalker(element, NodeFilter.SHOW_TEXT);
      while (!walker.nextNode().data.includes(word));
      const range = new Range();
      range.setStart(walker.currentNode, walker.currentNode.data.indexOf(word));
      range.setEnd(walker.currentNode, range.startOffset + word.length);
      return range.getBoundingClientRect().left;
    }"""
    for selector in (".differences tbody th", ".bars > span"):
        label = page.locator(selector).first
        assert label.text_content().startswith(f"{second} - {first}")
        assert label.evaluate(left_of_word, second) < label.evaluate(left_of_word, first)


@pytest.mark.slow
def test_a_phone_has_a_link_to_each_section_and_one_back(open_page):
    page = open_page(ROWS, "--by", "city")
    page.set_viewport_size({"width": 360, "height": 700})
    headings = page.locator("h2").all_text_contents()
    assert page.locator("#contents a").all_text_contents() == headings
    assert page.locator("#contents").is_visible()
    page.get_by_role("link", name="By group").click()
    assert 0 <= page.get_by_role("heading", name="By group").bounding_box()["y"] < 100
    page.get_by_role("link", name="Sections").click()
    assert -1 <= page.locator("#contents").bounding_box()["y"] < 100


@pytest.mark.slow
@pytest.mark.parametrize(("classes", "least_named"), [(30, 30), (200, 30)])
def test_the_heat_map_names_its_rows_and_columns(open_page, classes, least_named):
    page = open_page(rows_of_classes(classes), "--as-is")
    plot = page.locator("#heat .plot").bounding_box()
    for side, start, length in (("row", "y", "height"), ("column", "x", "width")):
        labels = page.locator(f"#heat .of-{side}").all()
        assert len(labels) >= least_named
        end_of_last = 0
        for label in labels:
            box = label.bounding_box()
            place = (box[start] + box[length] / 2 - plot[start]) / plot[length]
            assert label.text_content() == str(int(place * classes))
            assert box[start] >= end_of_last - 0.5
            end_of_last = box[start] + box[length]


@pytest.mark.slow
def test_periods_are_all_there_and_can_be_sorted_and_searched(open_page):
    page = open_page(ROWS, "--time", "t")
    sheet = page.locator(".sheet", has=page.locator("table.time"))
    sheet.get_by_role("button", name="Show all").click()
    assert sheet.locator("tbody tr").count() == 250

    aucs = []
    aucs_of_few_rows = []
    for _, day in ROWS.groupby("t"):
        has_few_rows = day.label.value_counts().min() < 10
        auc = f"{roc_auc_score(day.label, day.score):.4f}"
        (aucs_of_few_rows if has_few_rows else aucs).append(auc)
    assert sheet.locator(".few").count() == len(aucs_of_few_rows) > 0
    for is_falling in (False, True):
        sheet.get_by_role("button", name="AUC").press("Enter")
        expected = sorted(aucs, reverse=is_falling) + sorted(aucs_of_few_rows, reverse=is_falling)
        assert sheet.locator("tbody td:nth-child(4)").all_text_contents() == expected
    sheet.get_by_role("searchbox").fill("2024-02")
    assert sheet.locator("tbody tr").count() == 29


@pytest.mark.slow
def test_the_weakest_class_comes_first_and_any_can_be_chosen(open_page):
    rows = rows_of_classes(200)
    logits = np.array(rows.score.tolist())
    page = open_page(rows, "--as-is")
    assert page.locator("table").first.locator("tbody th").first.inner_text() == "199"
    page.select_option("#series", label="150")
    assert shown_counts(page) == true_counts(page, rows.label == 150, logits[:, 150])
    page.locator("#heat .plot").hover(position={"x": 2, "y": 1})
    right = ((rows.label == 0) & (logits.argmax(axis=1) == 0)).sum()
    assert page.inner_text("#heat .readout").startswith(f"0 taken for 0: {right} rows")
    assert Path("page.html").stat().st_size < MOST_PAGE_BYTES


@pytest.mark.slow
def test_models_with_long_names_fit_a_phone_and_paper(open_page):
    flags = ("--score", ",".join(LONG_NAMES), "--by", "city", "--time", "t", "--every", "1mo")
    assert_nothing_is_cut(open_page(ROWS, *flags), most_sheets=9)


@pytest.mark.slow
def test_click_rates_fit_a_phone_and_paper(open_page):
    page = open_page(click_rows(), "--by", "country", "--threshold", 0.005)
    page.fill("#wanted-precision", "80%")
    assert_nothing_is_cut(page, most_sheets=5)


@pytest.mark.slow
@pytest.mark.parametrize("classes", [2, 12])
def test_a_confusion_matrix_fits_a_phone_and_paper(open_page, classes):
    assert_nothing_is_cut(open_page(rows_of_classes(classes), "--softmax"), most_sheets=4)


@pytest.mark.slow
def test_a_dark_theme_prints_light(open_page):
    page = open_page(ROWS)
    red_of_the_text = r"Number(getComputedStyle(document.body).color.match(/\d+/)[0])"
    page.emulate_media(color_scheme="dark")
    assert page.evaluate(red_of_the_text) > 200
    page.emulate_media(media="print")
    assert page.evaluate(red_of_the_text) < 50


@pytest.mark.slow
@pytest.mark.parametrize(
    "scores", [[1, 1, 1, 1], [0, 0, 1, 1], [-np.inf, 0, 1, np.inf], [-1e308, 0, 5e-324, 1e308]]
)
@pytest.mark.parametrize("labels", [[0, 1, 0, 1], [0, 0, 0, 0]])
def test_odd_scores_and_one_class_have_right_counts(open_page, labels, scores):
    rows = pd.DataFrame({"label": labels, "score": scores, "t": 1.7e9})
    page = open_page(rows, "--score", "score", "--time", "t")
    assert shown_counts(page) == true_counts(page, labels, scores)
    for key in ("End", "Home"):
        page.press("#slider", key)
        assert shown_counts(page) == true_counts(page, labels, scores)
    assert "NaN" not in page.inner_text("#try")
    assert "NaN" not in page.inner_text("#time")


@pytest.mark.slow
def test_every_kind_of_state_has_a_page(open_page):
    paths = sorted(ROOT.glob("tests/format/fixtures/*.sauc"))
    assert paths
    for path in paths:
        page = open_page(path)
        assert page.inner_text("h1") == path.name
        page.close()
