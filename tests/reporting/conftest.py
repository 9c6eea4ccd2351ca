import shutil

import pytest


@pytest.fixture(scope="module")
def open_page():
    """Open a report's page offline. Its `problems` are its errors and its requests."""
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("no chromium on PATH")
    from playwright.sync_api import sync_playwright

    def opened(folder, width=375, **options):
        size = {"width": width, "height": 700}
        page = browser.new_context(viewport=size, offline=True, **options).new_page()
        page.problems = []
        page.on("pageerror", lambda error: page.problems.append(error))
        local = ("data:", "file:", "blob:")
        page.on("request", lambda r: r.url.startswith(local) or page.problems.append(r.url))
        page.goto((folder / "index.html").as_uri())
        return page

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)
        yield opened
        browser.close()
