"""Every page and run tab in Chromium: narrow and dark, then wide and light."""

from urllib.parse import urlsplit

import pytest
from axe_playwright_python.sync_playwright import Axe
from django.conf import settings
from django.urls import reverse
from playwright.sync_api import expect

from tests.access.walking import client_for, pages_of
from tests.conftest import chromium
from tests.showing.in_process import serving

# Colours are read as soon as the theme changes, and not on their way there.
STILL = "*, ::before, ::after { transition: none !important; animation: none !important }"
THEME = "dark => document.documentElement.classList.toggle('dark', dark)"
SETTLED = "document.fonts.ready.then(() => new Promise(requestAnimationFrame))"
OVERHANG = "document.scrollingElement.scrollWidth - document.scrollingElement.clientWidth"
AXE = """async ([exclude, runOnly]) => {
    const options = { runOnly, resultTypes: ["violations"], preload: false, selectors: false };
    const { violations } = await axe.run({ exclude }, options);
    return violations.flatMap(rule => rule.nodes.map(node =>
        `${rule.id}: ${node.html.slice(0, 160)} ${node.any[0]?.message ?? ""}`));
}"""
EVERY_RULE = ["wcag2a", "wcag2aa", "wcag21a", "wcag21aa", "best-practice"]
RULES_OF_LOOKS = ["color-contrast", "link-in-text-block", "scrollable-region-focusable"]


def faults_of(page, skipped):
    page.add_style_tag(content=STILL)
    for width, dark, rules in [(390, True, RULES_OF_LOOKS), (1500, False, EVERY_RULE)]:
        page.set_viewport_size({"width": width, "height": 900})
        page.evaluate(THEME, dark)
        page.evaluate(SETTLED)
        if (overhang := page.evaluate(OVERHANG)) > 0:
            yield f"scrolls sideways by {overhang} px at {width} px"
        yield from (f"{fault} at {width} px" for fault in page.evaluate(AXE, [skipped, rules]))


def use_the_menu_by_keyboard(page):
    """axe cannot tell that something answers only to a mouse."""
    page.goto("/")
    page.keyboard.press("Tab")
    expect(page.get_by_role("link", name="Skip to the content")).to_be_focused()
    page.locator("#nav-sidebar li a").last.focus()
    for key in ("Tab", "Enter", "Tab", "End"):
        page.keyboard.press(key)
    expect(page.locator("html")).to_have_class("dark")
    for key in ("Tab", "Tab"):
        page.keyboard.press(key)
    expect(page.get_by_role("button", name="Sign out")).to_be_focused()


@pytest.mark.timeout(900)
@pytest.mark.slow
def test_every_page_is_accessible_quiet_and_fits(world, site_admin):
    client = client_for(site_admin)
    paths, faults = list(pages_of(world, client)), []
    assert len(paths) > 70

    with serving() as url, chromium() as browser:
        context = browser.new_context(base_url=url)
        context.add_init_script(Axe().axe_script)
        page = context.new_page()

        def note(fault):
            faults.append(f"{urlsplit(page.url).path}: {fault}")

        def visit(path, skipped=()):
            assert page.goto(path).ok, path
            for fault in faults_of(page, list(skipped)):
                note(fault)

        page.on("pageerror", note)
        page.on("console", lambda line: line.type == "error" and note(line.text))
        page.on("request", lambda sent: sent.url.startswith((url, "data:")) or note(sent.url))

        visit(reverse("admin:login"))
        name = settings.SESSION_COOKIE_NAME
        context.add_cookies([{"name": name, "value": client.cookies[name].value, "url": url}])
        for path in paths:
            visit(path, skipped=["#nav-sidebar"] * (path != paths[0]))  # it is the same on every page

        use_the_menu_by_keyboard(page)

    assert not faults, "\n".join(faults)
