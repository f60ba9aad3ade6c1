"""The real settings, in a home of the tests' own. DATABASE_URL and REDIS_URL apply as usual."""

import atexit
import os
import shutil
import tempfile

for _name in list(os.environ):
    if _name.startswith(("SKERRY_", "OPENAI_", "FAMOU_", "MAGNUS_")):
        del os.environ[_name]
os.environ["SKERRY_HOME"] = _home = tempfile.mkdtemp(prefix="skerry-tests-")
atexit.register(shutil.rmtree, _home, ignore_errors=True)

from portal.settings import *  # noqa: E402, F403

PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]  # the real one takes 0.3 s a user
if not os.environ.get("DATABASE_URL"):
    DATABASES["default"]["TEST"] = {"NAME": f"{_home}/test.sqlite3"}  # noqa: F405 (a file, as users have)
