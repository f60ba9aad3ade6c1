"""The groups of settings that only a shared installation needs. docs/deploying.md explains them."""

import hashlib
import re
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from django.core.exceptions import ImproperlyConfigured
from environ import Env

from portal.labels import LABEL, LABEL_RULE


def labels(text: str) -> list[str]:
    found = sorted({label.strip() for label in text.split(",")} - {""})
    for label in found:
        if not re.fullmatch(LABEL, label):
            raise ImproperlyConfigured(f"The worker label {label!r} must be {LABEL_RULE}.")
    return found


def public_url(text: str) -> str:
    if not re.fullmatch(r"(https?://[\w.\[\]:-]+/?)?", text):
        raise ImproperlyConfigured(
            "SKERRY_PUBLIC_URL must be like https://skerry.example.org, with no path after the host."
        )
    return text.rstrip("/")


def file_storage(place: str, env: Env) -> dict[str, Any]:
    address = urlsplit(place)
    if address.scheme == "s3" and address.netloc:
        options = {
            "bucket_name": address.netloc,
            "location": address.path.strip("/"),
            "endpoint_url": env.str("SKERRY_S3_ENDPOINT", "") or None,
            "region_name": env.str("SKERRY_S3_REGION", "") or "us-east-1",
            # Without both, boto3 would use whichever credentials it can find on the machine.
            "access_key": required(env, "SKERRY_S3_ACCESS_KEY", "a bucket"),
            "secret_key": required(env, "SKERRY_S3_SECRET_KEY", "a bucket"),
            "security_token": None,
            "session_profile": None,
        }
        return {"BACKEND": "portal.s3.Bucket", "OPTIONS": options}
    if not Path(place).is_absolute():
        raise ImproperlyConfigured("SKERRY_FILES must be an absolute path, or s3://BUCKET/PREFIX.")
    return {"BACKEND": "portal.blobs.AtomicFileStorage", "OPTIONS": {"location": place}}


def rate_counters(redis_url: str, database_name: str) -> dict[str, Any]:
    if not redis_url:
        return {"BACKEND": "django.core.cache.backends.locmem.LocMemCache", "LOCATION": "rates"}
    return {
        "BACKEND": "django.core.cache.backends.redis.RedisCache",
        "LOCATION": redis_url,
        "KEY_PREFIX": f"skerry:{database_name}",
        "OPTIONS": {"socket_connect_timeout": 0.5, "socket_timeout": 0.5},
    }


def oidc_client(issuer: str, env: Env) -> dict[str, Any]:
    return {
        # A subject means something only to its issuer, so another issuer's people get other accounts.
        "provider_id": hashlib.sha256(issuer.encode()).hexdigest()[:16],
        "name": "Single sign-on",
        "client_id": required(env, "SKERRY_OIDC_CLIENT_ID", "single sign-on"),
        "secret": required(env, "SKERRY_OIDC_CLIENT_SECRET", "single sign-on"),
        "settings": {"server_url": issuer, "oauth_pkce_enabled": True},
    }


def one_of(env: Env, name: str, *choices: str) -> str:
    """The first choice is the default."""
    if (value := str(env.str(name, "") or choices[0]).lower()) not in choices:
        raise ImproperlyConfigured(f"{name} must be one of {', '.join(choices)}.")
    return value


def required(env: Env, name: str, purpose: str) -> str:
    if not (value := env.str(name, "")):
        raise ImproperlyConfigured(f"{name} must be set for {purpose}.")
    return str(value)
