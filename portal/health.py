"""For load balancers and orchestrators. Anyone may ask, so the answers hold no details."""

from django.http import HttpRequest, JsonResponse
from django.views.decorators.cache import never_cache

from portal import doctor


@never_cache
def healthz(request: HttpRequest) -> JsonResponse:
    """The web server is alive. Asks nothing of the database, since a restart would not mend that."""
    return JsonResponse({"status": "ok"})


@never_cache
def readyz(request: HttpRequest) -> JsonResponse:
    found = {finding.check: finding.status for finding in doctor.examine(["database", "broker", "files"])}
    is_ready = set(found.values()) == {"ok"}
    document = {"status": "ok" if is_ready else "unavailable", "checks": found}
    return JsonResponse(document, status=200 if is_ready else 503)
