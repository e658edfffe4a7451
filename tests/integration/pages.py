"""Reads a page's embedded data, and evaluates scripts on the page in headless Chromium."""

import json
import re
import shutil
import subprocess
from html import unescape
from pathlib import Path
from typing import Any

import pytest
from programs import RUNNER, SANITIZED, TIMEOUT_SECONDS

INJECTION_TEXT = "</script><!--<script><img src=x onerror=\"document.title='owned'\">&amp;é"

# The corners of each box in a figure, as fractions of its image.
HELPERS = """
const queryAll = (selector, root = document) => [...root.querySelectorAll(selector)];
const getTexts = (selector) => queryAll(selector).map((node) => node.textContent);
function getBoxCorners(figure, selector) {
  const frame = figure.querySelector("img").getBoundingClientRect();
  return queryAll(selector, figure).map((box) => {
    const rect = box.getBoundingClientRect();
    return [(rect.left - frame.left) / frame.width, (rect.top - frame.top) / frame.height,
            (rect.right - frame.left) / frame.width, (rect.bottom - frame.top) / frame.height];
  });
}
"""


def read_page_data(path: Path) -> Any:
    return json.loads(path.read_text(encoding="utf-8").split('type="application/json">')[1].split("<")[0])


def evaluate_in_browser(path: Path, probe: str) -> Any:
    """Returns the result of `probe`, a JavaScript function body, run after the page has loaded."""
    browser = shutil.which("chromium")
    if not browser:
        pytest.skip("no chromium")
    if RUNNER or SANITIZED:
        pytest.skip("the page's script is the same in every build")
    script = f"""<script>window.addEventListener("load", () => {{ {HELPERS}
        document.documentElement.replaceChildren(JSON.stringify((() => {{ {probe} }})())); }});</script>"""
    probed = path.with_name("probed.html")
    probed.write_bytes(path.read_bytes() + script.encode())
    offline = ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND"]
    profile = f"--user-data-dir={path.parent / 'profile'}"
    command = [browser, "--headless", "--no-sandbox", *offline, profile, "--dump-dom", probed.as_uri()]
    dom = subprocess.run(command, capture_output=True, check=True, timeout=TIMEOUT_SECONDS).stdout.decode()
    return json.loads(unescape(re.sub("<[^>]*>", "", dom)))
