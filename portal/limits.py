"""Limits on what users bring. Free of Django, so that the command line can refuse before it uploads."""

import os
from dataclasses import dataclass

from portal.errors import InvalidArgumentError

MB = 1024**2
GB = 1024**3


@dataclass(frozen=True)
class Limit:
    setting: str
    default: int
    unit: str

    @property
    def value(self) -> int:
        return int(os.environ.get(self.setting, self.default))

    def check(self, amount: int, what: str) -> None:
        if amount > self.value:
            raise InvalidArgumentError(self.refusal(what))

    def refusal(self, what: str) -> str:
        return f"{what} is over the limit of {self.value:,} {self.unit} (the setting {self.setting})."


FOLDER_BYTES = Limit("SKERRY_MAX_FOLDER_BYTES", GB, "bytes")
FOLDER_FILES = Limit("SKERRY_MAX_FOLDER_FILES", 20_000, "files")
CONFIG_BYTES = Limit("SKERRY_MAX_CONFIG_BYTES", MB, "bytes")
CONFIG_DEPTH = Limit("SKERRY_MAX_CONFIG_DEPTH", 50, "levels")
CONFIG_ALIASES = Limit("SKERRY_MAX_CONFIG_ALIASES", 100, "aliases")
CANDIDATE_BYTES = Limit("SKERRY_MAX_CANDIDATE_BYTES", MB, "bytes")
OUTPUT_BYTES = Limit("SKERRY_MAX_OUTPUT_BYTES", MB, "bytes")
IMPORT_BYTES = Limit("SKERRY_MAX_IMPORT_BYTES", 20 * GB, "bytes")
IMPORT_FILES = Limit("SKERRY_MAX_IMPORT_FILES", 2_000_000, "files")
DOCUMENT_BYTES = Limit("SKERRY_MAX_DOCUMENT_BYTES", 256 * MB, "bytes")
