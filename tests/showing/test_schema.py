"""schemathesis against the served schema, on rows that exist. FUZZ_EXAMPLES=100 makes a long pass.

Nothing that it makes up is ever called or read: each request is rolled back, no worker runs, and whatever
would use an address or a folder within the request is left out.
"""

import os
import re
from urllib.parse import parse_qsl, urlsplit

import jsonschema
import schemathesis
from hypothesis import HealthCheck, Phase, given, settings
from schemathesis import GenerationMode
from schemathesis.core.errors import InvalidSchema
from schemathesis.core.failures import FailureGroup
from schemathesis.specs.openapi import checks

from portal.services import accounts
from tests.access.walking import PARAMETERS
from tests.showing.in_process import application

EXAMPLES = int(os.environ.get("FUZZ_EXAMPLES", 4))
CALLS_OUT = re.compile(
    r"/api/v1/((connections|destinations)/{id}/test|famou/(account|adopt|experiments)"
    r"|searches/(adopt|evaluators|register)|imports/roots)/"
)
CHOOSES_A_SERVER = re.compile(r"backend|connection|base_url|api_keys?|station.*|evaluator_blueprint_id")
CHECKS = [
    schemathesis.checks.not_a_server_error,
    checks.status_code_conformance,
    checks.content_type_conformance,
    checks.response_schema_conformance,
]


def real_address(urls, path):
    """The URL's name, and the path and query that reach a row of the world."""
    pattern = re.compile(re.sub(r"{(\w+)}", r"(?P<\1>[^/]+)", path))
    for name, url in urls.items():
        if len(PARAMETERS[name]) == pattern.groups and (match := pattern.fullmatch(url.path)):
            return name, match.groupdict(), dict(parse_qsl(url.query))
    raise LookupError(path)


def faults_of(operation, world, urls, headers, answered):
    name, path_parameters, query = real_address(urls, operation.path)
    samples = [data for *key, data in world.writes if key == [name, operation.method.lower()]]
    sample = {key: value for data in samples for key, value in data.items() if not callable(value)}
    cases = operation.as_strategy() | operation.as_strategy(generation_mode=GenerationMode.NEGATIVE)
    faults = {}

    @settings(max_examples=EXAMPLES, phases=[Phase.generate], suppress_health_check=list(HealthCheck))
    @given(cases)
    def send(case):
        case.path_parameters, case.query = path_parameters, query | dict(case.query or {})
        if isinstance(case.body, dict):
            made_up = {key: value for key, value in case.body.items() if not CHOOSES_A_SERVER.fullmatch(key)}
            case.body = sample | made_up | ({"team": world.team.name} if "team" in made_up else {})
        response = case.call(headers=headers)
        if response.status_code < 300:
            answered.add(operation.label)
        try:
            case.validate_response(response, checks=CHECKS)
        except InvalidSchema:  # schemathesis 4.32 rewrites some valid `prefixItems` into what it then refuses
            content = operation.definition.raw["responses"][str(response.status_code)]["content"]
            schema = operation.schema.raw_schema | content["application/json"]["schema"]
            jsonschema.Draft202012Validator(schema).validate(response.json())
        except FailureGroup as group:
            for failure in group.exceptions:
                said = f"{operation.label}: {failure.title}: {failure.message[:500]}"
                faults[failure.title] = f"{said}\n  {case.query!r:.300} {case.body!r:.300}"

    send()
    return faults.values()


def test_no_request_breaks_the_api_or_departs_from_its_schema(world, site_admin):
    schema = schemathesis.openapi.from_wsgi("/api/v1/schema/?format=json", application())
    headers = {"Authorization": f"Bearer {accounts.create_token(actor=site_admin, name='fuzz')[1]}"}
    operations = [found.ok() for found in schema.get_all_operations()]
    operations = [operation for operation in operations if not CALLS_OUT.fullmatch(operation.path)]
    urls = {name: urlsplit(world.url(name, parameters)) for name, parameters in PARAMETERS.items()}
    answered = set()

    faults = [
        fault for operation in operations for fault in faults_of(operation, world, urls, headers, answered)
    ]

    assert not faults, "\n".join(faults)
    assert len(answered) > 90, "most operations should have got past their checks"
