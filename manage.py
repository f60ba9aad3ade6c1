#!/usr/bin/env python
"""Django's commands, the same as `skerry manage`."""

from portal.cli.machine import manage

if __name__ == "__main__":
    manage()
