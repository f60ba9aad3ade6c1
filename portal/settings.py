"""Django's settings, all taken from the environment. docs/settings.md lists them."""

from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import django_stubs_ext
import environ

from portal import deployment, limits, logs
from portal.home import home, secret
from portal.plugins import installed_plugins

django_stubs_ext.monkeypatch()
env = environ.Env()  # type: ignore[no-untyped-call]

HOME = home()
SANDBOX = env.str("SKERRY_SANDBOX", "on") != "off"
ENCRYPTION_KEY = env.str("SKERRY_ENCRYPTION_KEY", "") or secret("encryption.key")
SECRET_KEY = env.str("SKERRY_SECRET_KEY", "") or secret("secret.key", size=48)
REDIS_URL = env.str("REDIS_URL", "")
WORKER_SLOTS = env.int("SKERRY_EVALUATION_SLOTS", 0)
WORKER_LABELS = deployment.labels(env.str("SKERRY_WORKER_LABELS", ""))
FILES = env.str("SKERRY_FILES", "") or str(HOME / "files")
PRIVATE_FOLDERS = (HOME,) if FILES.startswith("s3:") else (HOME, Path(FILES))  # no evaluator sees them
PUBLIC_URL = deployment.public_url(env.str("SKERRY_PUBLIC_URL", ""))
OIDC_ISSUER = env.str("SKERRY_OIDC_ISSUER", "").rstrip("/")

DEBUG = False
ALLOWED_HOSTS = ["127.0.0.1", "localhost", "[::1]", *env.list("SKERRY_ALLOWED_HOSTS", default=[])]
ROOT_URLCONF = "portal.urls"
TIME_ZONE = env.str("SKERRY_TIME_ZONE", "UTC")
USE_I18N = False
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"

if PUBLIC_URL:
    ALLOWED_HOSTS.append(urlsplit(PUBLIC_URL).hostname)
    CSRF_TRUSTED_ORIGINS = [PUBLIC_URL]
SECURE_SSL_REDIRECT = SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = PUBLIC_URL.startswith("https:")
if SECURE_SSL_REDIRECT:
    SECURE_PROXY_SSL_HEADER = ("HTTP_X_FORWARDED_PROTO", "https")
    SECURE_SSL_HOST = urlsplit(PUBLIC_URL).netloc
    # Probes and this machine's own commands come past the proxy. A token has been sent before any redirect.
    SECURE_REDIRECT_EXEMPT = [r"^(healthz|readyz)$", r"^api/v1/."]
    SECURE_HSTS_SECONDS = 365 * 24 * 3600
    SECURE_HSTS_INCLUDE_SUBDOMAINS = SECURE_HSTS_PRELOAD = True

INSTALLED_APPS = [
    "portal.apps.PortalConfig",
    *installed_plugins(),
    "unfold.apps.BasicAppConfig",
    "portal.apps.PortalAdminConfig",
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.humanize",
    "django.contrib.messages",
    "django.contrib.sessions",
    "django.contrib.staticfiles",
    "axes",
    "django_filters",
    "drf_spectacular",
    "drf_spectacular_sidecar",
    "rest_framework",
]

MIDDLEWARE = [
    "django.middleware.security.SecurityMiddleware",
    "csp.middleware.CSPMiddleware",
    "whitenoise.middleware.WhiteNoiseMiddleware",
    "portal.middleware.RefuseOversizedRequests",
    "portal.rates.LimitSignIns",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
    "axes.middleware.AxesMiddleware",
]

CONTENT_SECURITY_POLICY = {
    "DIRECTIVES": {
        "default-src": ["'self'"],
        "script-src": ["'self'", "'unsafe-eval'"],  # Unfold's Alpine and htmx's triggers evaluate attributes
        "style-src": ["'self'", "'unsafe-inline'"],  # Unfold's theme, Pygments and the charts
        "img-src": ["'self'", "data:"],
        "object-src": ["'none'"],
        "base-uri": ["'none'"],
        "form-action": ["'self'"],
        "frame-ancestors": ["'none'"],
    }
}

TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "APP_DIRS": True,
        "OPTIONS": {
            "builtins": ["django.contrib.humanize.templatetags.humanize", "portal.templatetags.portal"],
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
            ],
        },
    }
]

_database: dict[str, Any] = (
    env.db()
    if env.str("DATABASE_URL", "")
    else {"ENGINE": "django.db.backends.sqlite3", "NAME": HOME / "db.sqlite3"}
)
if _database["ENGINE"].endswith("sqlite3"):
    # Without IMMEDIATE, a transaction that reads and then writes fails at once with "database is locked".
    _database["OPTIONS"] = {
        "transaction_mode": "IMMEDIATE",
        "timeout": 30,
        "init_command": "PRAGMA journal_mode=WAL; PRAGMA synchronous=NORMAL",
    }
else:
    # For portal.plans. Django's own cursors prepare nothing, whatever this says.
    _database["OPTIONS"] = {"connect_timeout": 10, "prepare_threshold": 5, **_database.get("OPTIONS", {})}
DATABASES = {"default": {**_database, "CONN_MAX_AGE": 600, "CONN_HEALTH_CHECKS": True}}

CACHES = {
    "default": {"BACKEND": "django.core.cache.backends.locmem.LocMemCache"},
    "rates": deployment.rate_counters(REDIS_URL, _database["NAME"]),
}

STORAGES = {
    "default": deployment.file_storage(FILES, env),
    "staticfiles": {"BACKEND": "django.contrib.staticfiles.storage.StaticFilesStorage"},
}
STATIC_URL = "/static/"
WHITENOISE_USE_FINDERS = True  # serves from the installed packages, so there is nothing to collect
DATA_UPLOAD_MAX_MEMORY_SIZE = 16 * max(limits.MB, limits.CANDIDATE_BYTES.value)

AUTH_USER_MODEL = "portal.User"
AUTHENTICATION_BACKENDS = ["axes.backends.AxesStandaloneBackend", "django.contrib.auth.backends.ModelBackend"]
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": f"django.contrib.auth.password_validation.{name}Validator"}
    for name in ("MinimumLength", "CommonPassword", "NumericPassword")
]
LOGIN_URL = "admin:login"
LOGIN_REDIRECT_URL = "/"
LOGOUT_REDIRECT_URL = "admin:login"
PASSWORD_RESET_TIMEOUT = 24 * 3600  # how long a sign-in link lasts
# Browsers share cookies between all ports of a host, and researchers run many things on localhost.
_cookie_prefix = env.str("SKERRY_COOKIE_PREFIX", "skerry")
SESSION_COOKIE_NAME = f"{_cookie_prefix}_session"
CSRF_COOKIE_NAME = f"{_cookie_prefix}_csrf"
AXES_FAILURE_LIMIT = 10
AXES_COOLOFF_TIME = 0.25  # hours
AXES_LOCKOUT_PARAMETERS = [["username", "ip_address"]]
AXES_RESET_ON_SUCCESS = True
AXES_ENABLE_ADMIN = False
AXES_DISABLE_ACCESS_LOG = True
AXES_CLIENT_IP_CALLABLE = "portal.rates.client_address"
AXES_LOCKOUT_CALLABLE = "portal.rates.locked_out"

if OIDC_ISSUER:
    INSTALLED_APPS += [
        "allauth",
        "allauth.account",
        "allauth.socialaccount",
        "allauth.socialaccount.providers.openid_connect",
        "portal.oidc",
    ]
    MIDDLEWARE.append("allauth.account.middleware.AccountMiddleware")
    _client = deployment.oidc_client(OIDC_ISSUER, env)
    OIDC_PROVIDER_ID = _client["provider_id"]
    SOCIALACCOUNT_PROVIDERS = {"openid_connect": {"APPS": [_client]}}
    SOCIALACCOUNT_ADAPTER = "portal.oidc.adapters.Identities"
    SOCIALACCOUNT_ONLY = True  # allauth has no part in passwords
    ACCOUNT_ADAPTER = "portal.oidc.adapters.Accounts"
    ACCOUNT_EMAIL_VERIFICATION = "none"
    ACCOUNT_UNIQUE_EMAIL = False  # an address identifies nobody here
OIDC_DOMAINS = [domain.strip().lower() for domain in env.list("SKERRY_OIDC_DOMAINS", default=[])]

REST_FRAMEWORK = {
    "DEFAULT_AUTHENTICATION_CLASSES": [
        "portal.api.authentication.BearerAuthentication",
        "rest_framework.authentication.SessionAuthentication",
    ],
    "DEFAULT_PERMISSION_CLASSES": ["rest_framework.permissions.IsAuthenticated"],
    "DEFAULT_RENDERER_CLASSES": ["rest_framework.renderers.JSONRenderer"],
    "DEFAULT_FILTER_BACKENDS": ["django_filters.rest_framework.DjangoFilterBackend"],
    "DEFAULT_PAGINATION_CLASS": "portal.api.pagination.Pagination",
    "DEFAULT_SCHEMA_CLASS": "drf_spectacular.openapi.AutoSchema",
    "DEFAULT_THROTTLE_CLASSES": ["portal.rates.ApiThrottle"],
    "NUM_PROXIES": env.int("SKERRY_PROXIES", int(SECURE_SSL_REDIRECT)),
    "EXCEPTION_HANDLER": "portal.api.errors.error_response",
}
SPECTACULAR_SETTINGS = {
    "TITLE": "Skerry",
    "VERSION": "1",
    "OAS_VERSION": "3.1.0",  # the first in which pydantic's optional fields are valid
    "SCHEMA_PATH_PREFIX": "/api/v1",
    "SERVE_INCLUDE_SCHEMA": False,
    "SWAGGER_UI_DIST": "SIDECAR",
    "SWAGGER_UI_FAVICON_HREF": "SIDECAR",
    "POSTPROCESSING_HOOKS": ["portal.api.errors.document_errors"],
}

UNFOLD = {
    "SITE_TITLE": "Skerry",
    "SITE_HEADER": "Skerry",
    "SITE_URL": None,
    "SITE_FAVICONS": [{"rel": "icon", "type": "image/svg+xml", "href": "/static/portal/icon.svg"}],
    "SHOW_HISTORY": False,
    "STYLES": ["/static/portal/portal.css"],
    "SCRIPTS": ["/static/portal/portal.js"],
    "LOGIN": {"form": "portal.login.LoginForm"},
    "SIDEBAR": {"navigation": "portal.navigation.sidebar"},
    "COLORS": {
        "primary": {
            str(weight): f"oklch({lightness}% {chroma} 215)"
            for weight, lightness, chroma in [
                (50, 98, 0.015),
                (100, 95, 0.035),
                (200, 91, 0.06),
                (300, 85, 0.09),
                (400, 77, 0.115),
                (500, 69, 0.115),
                (600, 52, 0.092),
                (700, 46, 0.08),
                (800, 40, 0.07),
                (900, 35, 0.06),
                (950, 27, 0.045),
            ]
        }
    },
}

logs.conceal(
    SECRET_KEY,
    *ENCRYPTION_KEY.split(","),
    _database.get("PASSWORD", ""),
    urlsplit(REDIS_URL).password or "",
    env.str("SKERRY_S3_SECRET_KEY", ""),
    env.str("SKERRY_OIDC_CLIENT_SECRET", ""),
)
LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {"plain": {"()": logs.Plain}, "json": {"()": logs.Json}},
    "handlers": {
        "stderr": {
            "class": "logging.StreamHandler",
            "formatter": deployment.one_of(env, "SKERRY_LOG_FORMAT", "plain", "json"),
        }
    },
    "root": {
        "handlers": ["stderr"],
        # No debug: at that level, libraries log whole requests.
        "level": deployment.one_of(env, "SKERRY_LOG_LEVEL", "warning", "info", "error").upper(),
    },
    "loggers": {
        "django": {"level": "ERROR"},
        "axes": {"level": "ERROR"},
        "celery": {"level": "WARNING"},
        "httpx": {"level": "WARNING"},
    },
}
