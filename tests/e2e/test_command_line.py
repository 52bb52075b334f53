"""What the program says to slips on the command line, and how it writes to a terminal."""

import pytest
from support.results import import_counts
from support.terminal import Terminal


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("report", "RUN is missing"),
        ("artifacts some-trial", "DIR is missing"),
        ("box app ls", 'unexpected argument "ls"; put -- before a command'),
        ("run -p tasks -a codex -m a/b", "instead of --agent (-a), use --harness H"),
        ("run tasks --harness nop --n-attempts=4", "instead of --n-attempts (-k), use --repeats"),
        ("export some-run --out results.txt", "--format must be"),
        ("run tasks --harness nop --timeout 1m --timeout 2m", "--timeout is given twice"),
        ("export r --arm a --arm b --out x.csv", "--arm is given twice"),
        ("box . --harness codex -m a/b -m a/c --prompt p", "--model is given twice"),
        ("box . -i --network --harness codex --effort low", "--effort needs --model"),
        ("box . --yes -- true", "--yes only confirms --apply"),
        ("worker --label a=1 --label a=2", "a has two values"),
        ("exec some-box --json -- true", "exec has no JSON"),
        ("ls --token-file token", "add --scheduler URL"),
        ("demo --out .", "is not a new folder"),
    ],
)
def test_a_slip_is_named_with_its_cure(boxfleet, line, said):
    assert said in boxfleet(*line.split(), code=2).stderr
    assert not boxfleet.home.exists()


def test_sentences_break_between_words_on_a_terminal_and_nowhere_else(boxfleet):
    import_counts(boxfleet, "two", **{"an-arm-with-a-long-name": [4] * 8, "b" * 40: [1, 2] * 4})
    verdict = boxfleet.json("report", "two")["verdict"]
    assert len(verdict) > 100 and verdict in boxfleet("report", "two").stdout
    with Terminal(boxfleet, "report", "two", env={"NO_COLOR": "1"}) as terminal:
        assert terminal.wait() == 0
        lines = terminal.screen.split("\r\n\r\n")[0].split("\r\n")
    assert " ".join(lines) == verdict and max(map(len, lines)) <= 100
