"""Where this machine has a browser."""

import shutil

from .host import require

BROWSERS = ("chromium", "chromium-browser", "google-chrome", "google-chrome-stable", "chrome")


def find_browser():
    return require(next(filter(None, map(shutil.which, BROWSERS)), None), "Chromium")
