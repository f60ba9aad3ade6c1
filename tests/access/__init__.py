"""Walks every URL as someone who should not get far.

Each module named rows_*.py here has `add(world)`, which makes rows in `world.team`, with PRIVATE in their
texts and KEY as any key. It then says how to reach them, with `world.address(pattern, **arguments)` for URL
names that take arguments, and gives a well-formed request for each change with `world.write(...)`.
"""

import re
from dataclasses import dataclass, field
from types import SimpleNamespace
from urllib.parse import urlencode

from django.urls import reverse

PRIVATE = "private-to-the-team"
KEY = "sk-the-teams-own-key"


@dataclass
class World:
    team: object
    owner: object
    site_admin: object
    rows: SimpleNamespace = field(default_factory=SimpleNamespace)
    addresses: list = field(default_factory=list)
    writes: list = field(default_factory=list)

    def address(self, pattern, query=None, **arguments):
        """Of the patterns that match a URL's name, the last one wins."""
        self.addresses.insert(0, (pattern, arguments, query or {}))

    def write(self, url_name, method="post", /, **data):
        """A request that changes something when a site administrator sends it. Values may be functions."""
        self.writes.append((url_name, method, data))

    def url(self, name, parameters):
        for pattern, arguments, query in self.addresses:
            if re.fullmatch(pattern, name) and set(parameters) <= set(arguments):
                path = reverse(name, kwargs={parameter: arguments[parameter] for parameter in parameters})
                return f"{path}?{urlencode(query)}" if query else path
        assert not parameters, f"No module in tests/access says how to reach {name}"
        return reverse(name)
