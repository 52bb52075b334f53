"""How fast the pages open on ten times the trials, and what watching a run costs it."""

import argparse
import contextlib
import itertools

import measure
from support.pages import chromium, open_page
from support.results import write_job
from support.tasks import make_task


def start_ui(boxfleet):
    return boxfleet.start("ui").stdout.readline().strip()


def seconds_to_open(browser, url, fragment=None):
    """Until the whole document has loaded and the grid is on the screen."""
    with open_page(browser, "about:blank") as page:

        def load():
            page.goto(url)
            if fragment:
                page.evaluate("hash => location.hash = hash", fragment)
            page.wait_for_function("() => document.querySelector('.grid button')")

        return measure.seconds(load)


def opening(browser, options):
    sizes = [options.trials // 10, options.trials]
    with measure.fresh_boxfleet() as boxfleet:
        for size in sizes:
            job = write_job(boxfleet.folder / f"job{size}", size, text_bytes=options.text_bytes)
            boxfleet("import", job, "--name", f"n{size}")
            boxfleet("report", f"n{size}", "--html", f"{size}.html")
        link = start_ui(boxfleet)
        ways = {
            "file": lambda size: seconds_to_open(
                browser, (boxfleet.folder / f"{size}.html").as_uri()
            ),
            "live": lambda size: seconds_to_open(browser, link, f"#/runs/n{size}"),
        }
        for way, timed in ways.items():
            small, large = zip(*[map(timed, sizes) for _ in range(options.rounds)], strict=True)
            print(f"{way}, {sizes[0]} trials: {measure.spread(small)} s")
            print(f"{way}, {sizes[1]} trials: {measure.spread(large)} s")
            print(f"{way}, ratio: {measure.ratio(large, small)} (at most 3)")
        megabytes = [(boxfleet.folder / f"{size}.html").stat().st_size / 1e6 for size in sizes]
        print(f"the files: {megabytes[0]:.1f} and {megabytes[1]:.1f} MB")


def watching(browser, options):
    with measure.fresh_boxfleet() as boxfleet:
        task = make_task(boxfleet.folder / "task")
        link = start_ui(boxfleet)
        names = (f"run{number}" for number in itertools.count())

        def run(watched):
            name = next(names)
            arguments = ["--harness", "oracle", "--repeats", options.boxes, "--name", name]
            with open_page(browser, link) if watched else contextlib.nullcontext() as page:

                def start_and_wait():
                    boxfleet("run", task, *arguments, "--detach")
                    if watched:
                        page.evaluate("hash => location.hash = hash", f"#/runs/{name}")
                    boxfleet("wait", name)

                return measure.seconds(start_and_wait)

        run(False)
        alone, watched = zip(*[(run(False), run(True)) for _ in range(options.rounds)], strict=True)
        print(f"{options.boxes} trials, unwatched: {measure.spread(alone)} s")
        print(f"{options.boxes} trials, watched: {measure.spread(watched)} s")
        print(f"ratio: {measure.ratio(watched, alone)}, with the browser on the same CPUs")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=20_000, help="0 leaves out the opening")
    parser.add_argument("--text-bytes", type=int, default=1000, help="of each patch and log")
    parser.add_argument("--boxes", type=int, default=100, help="0 leaves out the watching")
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    with chromium() as browser:
        if options.trials > 0:
            opening(browser, options)
        if options.boxes > 0:
            watching(browser, options)


if __name__ == "__main__":
    main()
