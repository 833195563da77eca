"""Files as people save them give the clean file's result, or a message that names the cause."""

import csv
import gzip
import re
import tracemalloc

import pytest
from command import json_of, refusal, written
from four_rows import CLEAN, EXPECTED, FRAME, ROWS, saved_state

import streamauc
from streamauc._cli.reading import database

TABS = CLEAN.replace(",", "\t")
SEMICOLONS = CLEAN.replace(",", ";")
SPACES = CLEAN.replace(",", " ")
CRLF = CLEAN.replace("\n", "\r\n")
BY_POSITION = ["--label", "column0", "--score", "column1"]
#: These are more rows than DuckDB sniffs.
MANY_ROWS = ROWS * 8000


def with_text(text):
    return FRAME.assign(text=text).to_csv(index=False)


READABLE = {
    "semicolons and decimal commas": (SEMICOLONS.replace(".", ","), []),
    "semicolons and decimal points": (SEMICOLONS, []),
    "tabs": (TABS, []),
    "tabs and decimal commas": (TABS.replace(".", ","), ["--decimal", ","]),
    "tabs and values of two words": (with_text("New York").replace(",", "\t"), []),
    "tabs and an empty column": (FRAME.assign(a="", b=1).to_csv(sep="\t", index=False), []),
    "tabs that line up": ("label\tscore\n" + ROWS.replace(",", "\t\t"), []),
    "two colons": (CLEAN.replace(",", "::"), ["--delimiter", "::"]),
    "two spaces": (CLEAN.replace(",", "  "), []),
    "spaces and quotes": (FRAME.to_csv(sep=" ", index=False, quoting=csv.QUOTE_NONNUMERIC), []),
    "spaces around commas": (" Y True , Y_SCORE \n" + ROWS.replace(",", " , "), []),
    "byte-order mark": ("\ufeff" + CRLF, []),
    "UTF-16": (CLEAN.encode("utf-16"), ["--encoding", "utf-16"]),
    "UTF-16 without a mark": (CLEAN.encode("utf-16-le"), ["--encoding", "utf-16"]),
    "cp1252": (with_text("5 €").encode("cp1252"), ["--encoding", "latin-1"]),
    "CRLF and then LF": (CLEAN.replace("\n", "\r\n", 2), []),
    "LF and then CRLF": (CRLF.replace("\r", "", 2), []),
    "lines of spaces": (CLEAN.replace("\n", "\n   \n", 3), []),
    "a last line of spaces": (CLEAN + " \n", []),
    "an index": (FRAME.to_csv(), []),
    "R's header": (FRAME.to_csv(sep=" ", index_label=False, quoting=csv.QUOTE_NONNUMERIC), []),
    "R's header with tabs": (FRAME.to_csv(sep="\t", index_label=False), []),
    "NumPy's header": ("# " + SPACES, []),
    "NumPy's header and the delimiter": ("# " + SPACES, ["--delimiter", " "]),
    "stray quotes with tabs": (TABS.replace("\n", '\t"a\n'), ["--quote="]),
    "stray quotes": (CLEAN.replace("\n", ',"\n'), ["--quote="]),
    "rows within quotes": (CLEAN.replace("\n", ',"a\n1,2,b"\n'), ['--quote="']),
    "prose with numbers": (FRAME.assign(text="Sir,\nyes, 2 of them\nor 1,2,3").to_csv(), []),
    "prose with commas": (with_text("Sir\nyes, two, thanks"), []),
    "prose with two words a line": (with_text("good day\nto you"), []),
    "all quoted": (FRAME.to_csv(quoting=csv.QUOTE_ALL), []),
    "no header": (ROWS, BY_POSITION),
    "no header below blank lines": ("\n\n" + ROWS, BY_POSITION),
    "a numbered header": ("0,1\n" + ROWS, ["--header", "--label", "0", "--score", "1"]),
    "names in another case": (
        "Fraud,Risk Score\n" + ROWS,
        ["--label", "fraud", "--score", "risk_score"],
    ),
    "percentages": ("label,score\n0,20%\n1,30.0%\n0,60 %\n1,90%\n", []),
    "percentages with decimal commas": ("label;score\n0;20,0 %\n1;30%\n0;60%\n1;90,00%\n", []),
    "percentages beside other scores": (
        "label,score,old_score\n0,20%,1\n1,30%,2\n0,60%,3\n1,90%,4\n",
        [],
    ),
    "other spellings": ("label,score\nFalse,2e-1\nTRUE,3E-01\n0.0,.6\n1,+0.9", []),
    "a prediction beside the score": ("label,prediction,score\n" + ROWS.replace(",", ",0,"), []),
}

UNREADABLE = {
    "empty": ("", "is empty"),
    "stray quotes with tabs": (
        'label\tscore\ttext\n0\t1\t"a\n1\t2\tb\n0\t3\tc"\n1\t4\td\n',
        "cell holds rows.*--quote",
    ),
    "stray quotes": ('label,score,text\n0,1,"a\n1,2,b\n0,3,c"\n1,4,d\n', "holds rows.*--quote"),
    "stray quotes in the first column": (
        'text;label;score\r\na;1;0,1\r\n";0;0,2\r\n";1;0,3\r\nd;0;0,4\r\n',
        "cell holds rows",
    ),
    "an unclosed quote": (with_text("a") + '1,0.5,"b\n', "line 6 has a stray quote"),
    "a second table": (
        CLEAN + ROWS * 10 + "label,score,city\n" + ROWS.replace("\n", ",x\n"),
        "other columns from line 46",
    ),
    "no header": (ROWS, "'column0', 'column1'.*no header"),
    "unknown names": ("a,b\n" + ROWS, "--label .*'a'.* --score .*'b'.*The columns are 'a', 'b'"),
    "a title with a comma": ("Results, May\n" + CLEAN, "title.*--skip 1$"),
    "a padded title": ("Results,,\nof May,,\n" + FRAME.to_csv(), "title.*--skip 2$"),
    "an upper header": ("truth,model\n" + CLEAN, "upper row of the header; pass --skip 1$"),
    "a lower header": ("label,score\nint,float\n" + ROWS, "second row of the header"),
    "a word for the first score": ("label,score\n0,high\n" + ROWS, "'high' is no number$"),
    "totals that pass for a row": (
        "id,label,score\na,0,.1\nb,1,.2\nTotal,1,.3\n",
        "row 3 has 'Total'",
    ),
    "a fence around spaces": (f"```\n{SPACES}```\n", "starts with a Markdown fence"),
    "a Markdown table": (
        "| label | score |\n|---|---|\n| 0 | .1 |\n| 1 | .8 |\n",
        "'---' is no number. If that is a second row of the header, remove it$",
    ),
    "a stray character and no header": ("0x,.1\n" + ROWS, "'0x', '.1'. If the first line is no"),
    "colons": (CLEAN.replace(",", ":"), "--delimiter"),
    "two columns of scores": ("label,score,prob\n" + ROWS.replace("\n", ",1\n"), "with --score"),
    "a missing score": (CLEAN + "1,NA\n", "row 5, column 'score'.*--drop-missing"),
    "a word for a score": (CLEAN + "1,high\n", "row 5, column 'score': 'high' is no number$"),
    "one decimal comma": (CLEAN + '1,"0,5"\n', "--decimal ,"),
    "one decimal point": ("label;score\n0;0,5\n1;1.234\n", r"row 2.*--decimal \."),
    "totals": (CLEAN + "Total,2.0\n", "row 5 has 'Total', so it seems to hold totals"),
    "totals with no label": ("id,label,score\na,0,.1\nb,1,.2\nSum:,,.3\n", "row 3 has 'Sum:', so"),
    "totals beside an id": ("id,label,score\na,1,.1\nb,1,.2\nTOTAL,2,.3\n", "row 3 has 'TOTAL'"),
    "totals with no word": (CLEAN + "2,2.0\n", "2 at row 5.*If that last row holds totals"),
    "totals below a title": ("May\n" + CLEAN + "Total: 4\n", "line 7 has 1: 'Total: 4', .* totals"),
    "a Markdown fence": (f"```csv\n{CLEAN}```\n", "line 1, '```csv', is a Markdown fence"),
    "a fence within prose": (f"Here:\n\n```\n{CLEAN}```\nBye\n", "line 3, '```', is a Markdown"),
    "a stray character in the first label": (
        "label,score\n'" + ROWS,
        '"\'0" at row 1, but the other rows have 0 and 1; correct it',
    ),
    "a header and no rows": ("label,score\n", "there are no rows in rows.csv"),
    "a header and empty rows": ("label,score\n,\n,\n", "there are no rows in rows.csv"),
    "a huge integer": (CLEAN + "1,9007199254740993\n", r"past 2\^53"),
    "a huge float": (CLEAN + "1,1e999\n", "too large"),
    "a bad label after an empty row": (CLEAN + ",\n0.7,0.5\n", "0.7 at row 6"),
    "a row that starts with #": (CLEAN + "#1,0.5\n", "'#1' at row 5"),
    "a long last line": (CLEAN + "1,0.5,3\n", "have 2 values, but line 6 has 3: '1,0.5,3'"),
    "a short line": (CLEAN + "1\n" + ROWS, "have 2 values, but line 6 has 1: '1'"),
    "a short first row": ("0,0.2\n" + ROWS.replace("\n", ",5\n"), "line 1 has 2"),
    "a long line far down": (CLEAN + MANY_ROWS + "1,0.5,3\n", "line 32,006 has 3"),
    "labels that are words": ("label,score\ncat,0.1\ndog,0.2\n", "--pos-label"),
    "UTF-16": (CLEAN.encode("utf-16"), "not utf-8 text; pass --encoding"),
    "cp1252": (with_text("5 €").encode("cp1252"), "not utf-8 text; pass --encoding"),
}


def read(content, *flags):
    """Return the accumulator that a file fills, and the counts of what is left out."""
    counts = json_of(written(content), *flags, "--save", "state")["left_out"]
    return streamauc.load("state"), {reason: count for reason, count in counts.items() if count}


@pytest.mark.parametrize(("content", "flags"), READABLE.values(), ids=READABLE)
def test_a_file_gives_the_clean_files_result(content, flags):
    assert read(content, *flags) == (EXPECTED, {})


@pytest.mark.parametrize(
    ("content", "flags", "left_out"),
    [
        ("Results for May\n" + CLEAN, [], {"title_lines": 1}),
        ("Results, May\n" + CLEAN, ["--skip", 1], {"title_lines": 1}),
        ("a long preamble\n" * 70 + CLEAN, ["--skip", 70], {"title_lines": 70}),
        (CLEAN.replace("\n", "\n\n") + ",\n", [], {"empty": 1}),
        (CLEAN + "NA,0.5\n1,nan\nNA,NA\n0,\n", ["--drop-missing"], {"missing": 4}),
    ],
    ids=["title", "title with a comma", "long title", "empty rows", "missing values"],
)
def test_lines_that_are_left_out_are_counted(content, flags, left_out):
    assert read(content, *flags) == (EXPECTED, left_out)


@pytest.mark.parametrize(("content", "cause"), UNREADABLE.values(), ids=UNREADABLE)
def test_a_refusal_names_the_cause(content, cause):
    assert re.search(cause, refusal("report", written(content)))


def test_a_quote_of_several_characters_is_refused():
    assert "--quote takes one character" in refusal("report", written(CLEAN), "--quote", "ab")


@pytest.mark.parametrize("content", [CLEAN, SPACES, CLEAN + " \n", "Results\n" + CLEAN])
def test_a_file_is_sniffed_once(content, monkeypatch):
    queries = []
    run_query = database.run

    def record(connection, query, parameters):
        queries.append((query, parameters.get("auto_detect", True)))
        return run_query(connection, query, parameters)

    monkeypatch.setattr(database, "run", record)
    assert saved_state(written(content)) == EXPECTED
    (sniffing,) = [query for query, auto_detect in queries if auto_detect]
    assert "sniff_csv" in sniffing


@pytest.mark.parametrize("gap", [" ", "   ", " \t"])
def test_columns_may_be_parted_by_any_run_of_spaces(gap):
    rows = "u1 - real 0.1\n u2 A7 fake 0.8\nu3 - real 0.6 \nu4 A9 fake 0.4\n".replace(" ", gap)
    flags = "--label", "column2", "--score", "column3", "--pos-label", "fake"
    assert json_of(written(rows, "rows.txt"), *flags)["auc"] == 0.75


@pytest.mark.parametrize("untidy", ["  \n", pytest.param("0,0.2\r\n", marks=pytest.mark.slow)])
def test_an_untidy_line_far_down_loses_and_repeats_no_row(untidy):
    # DuckDB must have delivered some batches by the time that it reaches the line.
    rows = "".join(f"{number % 2},{number}\n" for number in range(1001))
    above = "label,score\n" + rows * 1500
    tidy = untidy.strip() + "\n"
    assert saved_state(written(above + untidy + ROWS)) == saved_state(written(above + tidy + ROWS))


def test_a_line_of_spaces_far_down_a_lone_column_is_an_empty_row():
    positives = written("0.8\n" * 30_000 + "  \n", "p")
    found = json_of("--positives", positives, "--negatives", written("0.1\n", "n"))
    assert found["left_out"]["empty"] == 1


def test_a_first_percentage_is_not_taken_for_a_header():
    flags = "--positives", written("80%\n40%\n", "p"), "--negatives", written("10%\n60%\n", "n")
    found = json_of(*flags)
    assert (found["n"], found["auc"]) == (4, 0.75)


def test_a_mistyped_first_label_is_blamed_and_not_a_later_good_one():
    name = written("label,score\ncat?,.1\ndog,.8\ncat,.6\ndog,.4\n")
    message = refusal("report", name, "--pos-label", "dog")
    assert "'cat?' at row 1, but the other rows have 'cat' and 'dog'" in message


def test_one_file_of_several_may_have_no_rows():
    assert saved_state(written("label,score\n", "none.csv"), written(CLEAN)) == EXPECTED


@pytest.mark.parametrize("name", ["rows.arff", "rows.txt"])
def test_arff_is_named_with_the_flags_that_read_its_rows(name):
    top = "% A comment\n@RELATION r\n\n@attribute score numeric\n@attribute label {0,1}\n@data\n"
    message = refusal("report", written(top + ".1,0\n.8,1\n.6,0\n.4,1\n", name))
    assert re.search("ARFF.* --skip 6 --no-header.*column0 for score.*column1 for label", message)
    flags = "--skip", 6, "--no-header", "--label", "column1", "--score", "column0"
    assert json_of(name, *flags)["auc"] == 0.75


@pytest.mark.parametrize("rows_above", [0, 8000], ids=["first", "far down"])
def test_a_huge_line_is_refused_before_it_is_in_memory(rows_above):
    megabyte = gzip.compress(b"1" * 10**6)
    start = gzip.compress(("label,score\n" + ROWS * rows_above).encode())
    name = written(start + megabyte * 100, "rows.csv.gz")
    tracemalloc.start()
    try:
        message = refusal("report", name)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert "a line of over 2 MB" in message
    assert peak < 50 * 10**6


@pytest.mark.parametrize(
    ("megabytes", "below"), [(3, "\n" + ROWS * 10**5), (40, "")], ids=["middle", "last"]
)
def test_a_huge_line_far_down_is_never_passed_over(megabytes, below):
    name = written(CLEAN + MANY_ROWS + "1,0." + "1" * megabytes * 10**6 + below)
    assert "a line of over 2 MB" in refusal("report", name)
