"""One message names all the flags that a file needs, and those flags then read it."""

import re
import shlex
from pathlib import Path

import pytest
from command import json_of, refusal, run, written
from four_rows import CLEAN, ROWS

UNTIDY = (
    "Résultats\tmai\t\n"
    "fraude\trisque\tjour\n"
    "non\t0,1\t01/02/2024\noui\t0,8\t01/02/2024\nnon\t0,6\t01/02/2024\noui\t0,4\t01/02/2024\n"
    "oui\tNA\t01/02/2024\n"
)


def flags_in(message):
    return shlex.split(re.search("In all, it may need (.*)", message)[1])


@pytest.mark.parametrize(
    ("content", "given", "needed"),
    [
        ("fraud,score\nno,.1\nyes,.8\nno,.6\nyes,.4\n", "", "--label fraud --pos-label yes"),
        (
            "label,score,t\nno,.1,1/2/26\nyes,.8,1/2/26\nno,.6,2/2/26\nyes,.4,2/2/26\n",
            "--time t",
            "--time-format %d/%m/%y --pos-label yes",
        ),
        ("a,b\n" + ROWS + "1,\n", "", "--label a --score b --drop-missing"),
        (
            "a,p_cat\ndog,.1\ncat,.8\ndog,.6\ncat,.4\n",
            "",
            "--label a --score p_cat --pos-label cat",
        ),
        ("a,score\nok,.1\nok,.2\nok,.3\nbad,.4\nok,.5\n", "", "--label a --pos-label bad"),
        ("Results, May\na,b\n" + ROWS, "", "--skip 1 --label a --score b"),
        ("0,1\n" + ROWS, "", "--header --label 0 --score 1"),
        (
            UNTIDY.encode("utf-16"),
            "--time jour",
            "--encoding utf-16 --skip 1 --label fraude --score risque --decimal , --drop-missing "
            "--time-format %d/%m/%Y --pos-label oui",
        ),
    ],
    ids=[
        "two",
        "a short year",
        "three",
        "a named class",
        "a rare class",
        "a title",
        "pandas' header",
        "eight",
    ],
)
def test_one_message_has_all_the_flags(content, given, needed):
    command = written(content), *given.split()
    flags = flags_in(refusal("report", *command, "--save", "state"))
    assert not Path("state").exists()
    assert flags == needed.split()
    assert json_of(*command, *flags)["auc"] == 0.75


def test_the_flags_may_be_those_of_several_classes():
    name = written("kind,p_a,p_b,p_c\na,.5,.3,.2\nb,.1,.7,.2\nc,.1,,.6\nc,.1,.3,.6\n")
    flags = flags_in(refusal("report", name))
    assert flags == ["--label", "kind", "--score", "p_a,p_b,p_c", "--drop-missing"]
    assert json_of(name, *flags)["auc"] == 1


def test_a_pipe_gets_the_same_message():
    message = run("report", "-", input="a,b\n" + ROWS + "1,\n", status=2).stderr
    assert flags_in(message) == ["--label", "a", "--score", "b", "--drop-missing"]


def test_a_fault_that_no_flag_mends_is_named_too():
    message = refusal("report", written("a,score\n" + ROWS + "1,high\n"))
    assert re.search("with --label.*Then, with --label a: .*row 5.*'high' is no number$", message)


def test_a_file_that_needs_one_flag_is_told_just_that():
    message = refusal("report", written(CLEAN + "1,\n"))
    assert message.endswith("pass --drop-missing to skip and count such rows\n")


def test_a_trial_stops_after_the_first_rows():
    message = refusal("report", written("a,score\n1,\n" + ROWS * 100_000 + "1,high\n"))
    assert flags_in(message) == ["--label", "a", "--drop-missing"]
