"""Markup, a formula, NUL and a line of 1 MB in every field. The exports' own tests cover spreadsheets."""

import json
import re

from django.apps import apps
from django.db import models

from tests.access import PRIVATE
from tests.access.walking import client_for, pages_of, send, undone

MARKUP = "\"'><i hostile>"
HOSTILE = [f"=1+{MARKUP}\x00{{{{ 7 }}}}%s\r\nX: y", "x" * 2**20]
NAMES_A_SERVER_OR_FOLDER = re.compile(r"(api-)?(famou-adopt|import-roots?)")


def spoil_every_text():
    """Markup wherever the world has its own text, and in each long text that it leaves empty."""
    for model in apps.get_models():
        texts = [
            f
            for f in model._meta.fields
            if isinstance(f, models.CharField | models.TextField | models.JSONField)
        ]
        for pk, *values in model._base_manager.values_list("pk", *[field.name for field in texts]):
            changes = {}
            for field, value in zip(texts, values, strict=True):
                if PRIVATE in json.dumps(value):
                    changes[field.name] = json.loads(
                        json.dumps(value).replace(PRIVATE, json.dumps(MARKUP)[1:-1])
                    )
                elif value == "" and field.name in ("error", "note", "message", "detail", "output", "email"):
                    changes[field.name] = MARKUP
            model._base_manager.filter(pk=pk).update(**changes)


def test_stored_markup_is_text_on_every_page(world, site_admin):
    client = client_for(site_admin)
    spoil_every_text()

    pages = {path: client.get(path).getvalue().decode() for path in pages_of(world, client)}

    assert [path for path, html in pages.items() if "<i hostile>" in html] == []
    assert sum("&lt;i hostile&gt;" in html for html in pages.values()) > 40


def test_hostile_text_in_any_field_of_a_form_is_taken_or_refused(world, site_admin):
    client = client_for(site_admin)
    client.raise_request_exception = False
    faults, tried = [], 0

    for name, method, sample in world.writes:
        if NAMES_A_SERVER_OR_FOLDER.fullmatch(name):
            continue
        with undone():
            form = send(client, world, name, "get").getvalue().decode(errors="replace")
        fields = {*sample, *re.findall(r'<(?:input type="text"|textarea) name="(\w+)"', form)}
        for field in sorted(fields):
            for text in HOSTILE:
                with undone():
                    response = send(client, world, name, method, sample | {field: text})
                is_markup = (
                    "html" in response.get("Content-Type", "") and b"<i hostile>" in response.getvalue()
                )
                if response.status_code >= 500 or is_markup:
                    faults.append((name, field, text[:20], response.status_code))
                tried += 1

    assert not faults, "\n".join(map(str, faults))
    assert tried > 200


def test_hostile_text_in_any_filter_of_a_page_is_taken_or_refused(world, site_admin):
    client = client_for(site_admin)
    client.raise_request_exception = False
    faults = []

    for path in pages_of(world, client):
        html = client.get(path).getvalue().decode()
        filters = re.findall(r"<form(?![^>]*\bpost\b).*?</form>", html, re.S)
        fields = set(re.findall(r' name="(\w+)"', "".join(filters)) + re.findall(r"[?;](\w+)=", html))
        for field in sorted(fields):
            response = client.get(path, {field: HOSTILE[0]})
            if response.status_code >= 500 or b"<i hostile>" in response.getvalue():
                faults.append((path, field, response.status_code))

    assert not faults, "\n".join(map(str, faults))
