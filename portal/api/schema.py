"""Corrections to the schema that drf-spectacular would write. Importing this registers them."""

from typing import Any

from django.apps import apps
from drf_spectacular.drainage import set_override
from drf_spectacular.extensions import OpenApiSerializerExtension, OpenApiSerializerFieldExtension
from drf_spectacular.plumbing import ResolvedComponent


class AnyJson(OpenApiSerializerFieldExtension):  # type: ignore[no-untyped-call]
    """The stock schema of a nullable one is "anything or null, but not both", which null does not satisfy."""

    target_class = "rest_framework.fields.JSONField"

    def map_serializer_field(self, auto_schema: Any, direction: Any) -> dict[str, Any]:
        return {"type": ["object", "array", "string", "number", "boolean"]}


class PydanticModel(OpenApiSerializerExtension):  # type: ignore[no-untyped-call]
    """Names each model after its app too. Otherwise one app's Lineage silently stands in for another's."""

    target_class = "pydantic.BaseModel"
    match_subclasses = True
    priority = 1

    def prefix(self) -> str:
        app = apps.get_containing_app_config(self.target.__module__)
        return app.label.title().replace("_", "") if app else ""

    def get_name(self, auto_schema: Any, direction: Any) -> str:
        set_override(self.target, "suppress_collision_warning", True)  # it may also be a part of another
        return f"{self.prefix()}{self.target.__name__}"

    def map_serializer(self, auto_schema: Any, direction: Any) -> dict[str, Any]:
        references = f"#/components/schemas/{self.prefix()}{{model}}"
        schema: dict[str, Any] = self.target.model_json_schema(ref_template=references, mode="serialization")
        for name, part in schema.pop("$defs", {}).items():
            component = ResolvedComponent(self.prefix() + name, ResolvedComponent.SCHEMA, part, name)  # type: ignore[no-untyped-call]
            auto_schema.registry.register_on_missing(component)
        return schema
