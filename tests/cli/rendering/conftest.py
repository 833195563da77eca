import shutil

import pytest
from pages import write_page


@pytest.fixture(scope="module")
def browser():
    api = pytest.importorskip("playwright.sync_api")
    chromium = shutil.which("chromium")
    if not chromium:
        pytest.skip("Chromium is not installed")
    with api.sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def open_page(browser):
    """Give a function that opens the page of a DataFrame, or of the saved state at a path.

    The test fails if any page raises an error, logs anything or asks for another file.
    """
    context = browser.new_context(offline=True)
    trouble = []

    def open_page(source, *flags):
        address = write_page(source, *flags)

        def check_request(request):
            if request.url != address:
                trouble.append(request.url)

        page = context.new_page()
        page.on("pageerror", lambda error: trouble.append(error))
        page.on("console", lambda message: trouble.append(message.text))
        page.on("request", check_request)
        page.goto(address)
        return page

    yield open_page
    context.close()
    assert trouble == []
