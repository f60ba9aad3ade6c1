"""What all endpoints share: team scoping, and forms as their input."""

from collections.abc import Mapping
from typing import Any, TypeVar

from django import forms
from django.db.models import QuerySet
from django.http import HttpResponse
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import OpenApiParameter
from pydantic_core import to_json
from rest_framework import mixins, viewsets
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.serializers import BaseSerializer

from portal.api.pagination import Pagination
from portal.errors import InvalidArgumentError
from portal.forms import cleaned, refuse_unknown
from portal.models import Scoped, User
from portal.prices import PricesField
from portal.text import storable

M = TypeVar("M", bound=Scoped)

ID = r"[0-9]{1,18}"
BINARY = {(200, "application/octet-stream"): OpenApiTypes.BINARY}


def actor(request: Request) -> User:
    assert isinstance(request.user, User)  # every endpoint requires authentication
    return request.user


def long_answer(data: Any) -> HttpResponse:
    """Of pydantic models or plain data. Over many numbers it is several times as fast as a Response."""
    return HttpResponse(to_json(data, inf_nan_mode="null"), content_type="application/json")


def body(request: Request) -> dict[str, Any]:
    """The request's fields, from JSON or a form."""
    if not isinstance(request.data, Mapping):
        raise InvalidArgumentError("The request's body must be a JSON object.")
    # JSON can spell half of a surrogate pair, and NUL; neither can be stored or looked up.
    return {name: storable(value) for name, value in request.data.items()}


def read_form(form_class: type[forms.BaseForm], data: Mapping[str, Any], **options: Any) -> dict[str, Any]:
    form = form_class(data, files=data, **options)  # type: ignore[arg-type]
    refuse_unknown(form, data)
    return cleaned(form)


def read_query(form_class: type[forms.Form], request: Request) -> dict[str, Any]:
    return cleaned(form_class(request.query_params))


def query_schema(form_class: type[forms.Form]) -> list[OpenApiParameter]:
    return [
        OpenApiParameter(name, _field_schema(field), description=str(field.help_text))
        for name, field in form_class.base_fields.items()
    ]


def form_schema(*form_classes: type[forms.Form], media_type: str = "application/json") -> dict[str, Any]:
    """The OpenAPI request body that these forms read together."""
    fields = {name: field for form in form_classes for name, field in form.base_fields.items()}
    schema: dict[str, Any] = {
        "type": "object",
        "properties": {n: _field_schema(f) for n, f in fields.items()},
    }
    if required := [name for name, field in fields.items() if field.required]:
        schema["required"] = required
    return {media_type: schema}


def _field_schema(field: forms.Field) -> dict[str, Any]:
    kinds: list[tuple[type[forms.Field], dict[str, Any]]] = [
        (forms.BooleanField, {"type": "boolean"}),
        (forms.FloatField, {"type": "number"}),
        (forms.IntegerField, {"type": "integer"}),
        (forms.FileField, {"type": "string", "format": "binary"}),
        (forms.JSONField, {}),
        (PricesField, {"type": ["string", "object"]}),
        (forms.Field, {"type": "string"}),
    ]
    schema = next(schema for kind, schema in kinds if isinstance(field, kind))
    bounds = {"minimum": "min_value", "maximum": "max_value", "maxLength": "max_length"}
    schema |= {
        key: value for key, name in bounds.items() if (value := getattr(field, name, None)) is not None
    }
    return {**schema, "description": str(field.help_text)}


class ScopedViewSet(mixins.ListModelMixin, mixins.RetrieveModelMixin, viewsets.GenericViewSet[M]):
    """Lists and finds only what the caller's teams own. `queryset` gives the model and its joins."""

    lookup_value_regex = ID

    def get_queryset(self) -> QuerySet[M]:
        rows = super().get_queryset()
        if getattr(self, "swagger_fake_view", False):
            return rows
        return rows & rows.model.visible_to(actor(self.request))

    def page_of(
        self, rows: QuerySet[Any], serializer: type[BaseSerializer[Any]], count: int | None = None
    ) -> Response:
        """One page of rows that belong to the object in hand."""
        paginator = Pagination(count)
        page = paginator.paginate_queryset(rows, self.request)
        return paginator.get_paginated_response(serializer(page, many=True).data)
