"""Runs the cmocka programs named as arguments and the pytest tests, and ends with one line of totals.

Arguments that end in .py are pytest modules, and only those then run.
The environment selects the build and a runner, as tests/integration/programs.py describes.
"""

import os
import re
import subprocess
import sys
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree

from integration.programs import ROOT, RUNNER, SANITIZER_REPORT

TIMEOUT_SECONDS = 600


@dataclass
class Outcome:
    name: str
    counts: Counter[str]
    output: str


def run_command(command: list[str]) -> tuple[bool, str]:
    """Returns whether the command succeeded, and its output."""
    try:
        result = subprocess.run(
            command,
            cwd=ROOT,
            env=os.environ | {"CMOCKA_MESSAGE_OUTPUT": "TAP"},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            timeout=TIMEOUT_SECONDS,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        return False, f"{error}\n"
    output = result.stdout.decode(errors="replace")
    succeeded = result.returncode == 0 and not SANITIZER_REPORT.search(output)
    return succeeded, f"{output}(exit status {result.returncode})\n"


def create_outcome(name: str, results: list[str], succeeded: bool, output: str) -> Outcome:
    """A program that crashed, leaked or ran no test has failed, even if no test reports a failure."""
    counts = Counter(results)
    if not succeeded or not results:
        counts["failed"] = max(counts["failed"], 1)
    return Outcome(name, counts, output)


def run_cmocka(program: str) -> Outcome:
    succeeded, output = run_command([*RUNNER, program])
    results = [
        "skipped" if skipped else "failed" if failed else "passed"
        for failed, skipped in re.findall(r"^(not )?ok \d+( # SKIP)?", output, re.MULTILINE)
    ]
    planned_count = sum(map(int, re.findall(r"^1\.\.(\d+)", output, re.MULTILINE)))
    return create_outcome(program, results, succeeded and len(results) == planned_count, output)


def get_case_result(case: ElementTree.Element) -> str:
    tags = {child.tag for child in case}
    return "failed" if tags & {"failure", "error"} else "skipped" if "skipped" in tags else "passed"


def run_pytest(module: Path) -> Outcome:
    with tempfile.TemporaryDirectory() as directory:
        report = Path(directory, "report.xml")
        options = ["-q", "--tb=short", f"--basetemp={directory}/tests", f"--junitxml={report}"]
        succeeded, output = run_command([sys.executable, "-m", "pytest", *options, str(module)])
        cases = ElementTree.parse(report).iter("testcase") if report.exists() else []
        return create_outcome(
            str(module.relative_to(ROOT)), list(map(get_case_result, cases)), succeeded, output
        )


def format_totals(counts: Counter[str]) -> str:
    return ", ".join(f"{counts[result]} {result}" for result in ("passed", "failed", "skipped"))


def main(arguments: list[str]) -> int:
    programs = [name for name in arguments if not name.endswith(".py")]
    requested_modules = [ROOT / name for name in arguments if name.endswith(".py")]
    modules = requested_modules or sorted(ROOT.glob("tests/*/test_*.py"))
    counts: Counter[str] = Counter()
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        jobs = [pool.submit(run_cmocka, program) for program in programs]
        jobs += [pool.submit(run_pytest, module) for module in modules]
        for job in jobs:
            outcome = job.result()
            if outcome.counts["failed"]:
                print(outcome.output, end="")
            print(f"{outcome.name}: {format_totals(outcome.counts)}", flush=True)
            counts += outcome.counts
    print(format_totals(counts))
    return 1 if counts["failed"] or not counts["passed"] else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
