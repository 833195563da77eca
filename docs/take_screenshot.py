"""Make report.png, the README's picture of the page, from made-up rows. It needs Chromium."""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from playwright.sync_api import sync_playwright

ROWS = 50_000
WIDTH = 1080
MARGIN = 12

random = np.random.default_rng(0)
fraud = random.random(ROWS) < 0.08
city = random.choice(["Oslo", "Lima", "Accra", "Hanoi"], ROWS)
evidence = random.normal(fraud * np.where(city == "Lima", 1.4, 2.0))
score = 1 / (1 + np.exp(4.2 - 1.9 * evidence))
frame = pd.DataFrame({"fraud": fraud, "city": city, "score": score.round(4)})

with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
    frame.to_csv(Path(folder, "predictions.csv"), index=False)
    flags = "report predictions.csv --label fraud --by city --html page.html"
    subprocess.run([sys.executable, "-m", "streamauc", *flags.split()], cwd=folder, check=True)
    browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
    page = browser.new_page(viewport={"width": WIDTH, "height": 1200})
    page.goto(Path(folder, "page.html").as_uri())
    page.fill("#wanted-precision", "70%")
    page.locator("#wanted-precision").blur()
    curve = page.locator("#pr").bounding_box()
    clip = {"x": 0, "y": 0, "width": WIDTH, "height": curve["y"] + curve["height"] + MARGIN}
    page.screenshot(path=Path(__file__).with_name("report.png"), full_page=True, clip=clip)
