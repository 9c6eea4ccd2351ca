"""The config as a JSON Schema, for editors and the Snakemake workflow catalog.

`python -m dyadlab.study.schema` prints workflow/schemas/config.schema.yaml.
"""

from typing import Any

import yaml
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue

from dyadlab.study.config import Config
from dyadlab.study.fields import DefaultWord, listed

_HEADER = "# Made by `python -m dyadlab.study.schema`. config/README.md explains the keys.\n"
_BOUNDS = {"ge": "minimum", "gt": "exclusiveMinimum", "le": "maximum", "lt": "exclusiveMaximum"}


class _AsWritten(GenerateJsonSchema):
    """Describes what a config may say, where pydantic would describe what that becomes."""

    def generate_inner(self, schema: Any) -> JsonSchemaValue:
        """Translate the bounds that follow a validator, which pydantic leaves in its own words."""
        described = super().generate_inner(schema)
        return {_BOUNDS.get(key, key): value for key, value in described.items()}

    def function_before_schema(self, schema: Any) -> JsonSchemaValue:
        plain, function = super().function_before_schema(schema), schema["function"]["function"]
        if function is listed:
            return {"anyOf": [plain, plain["items"]]}
        if isinstance(function, DefaultWord):
            return {"anyOf": [plain, {"enum": [function.word, None]}]}
        return plain

    def str_schema(self, schema: Any) -> JsonSchemaValue:
        return super().str_schema(schema) | {"type": ["string", "number"]}

    def model_schema(self, schema: Any) -> JsonSchemaValue:
        return super().model_schema(schema) | {"additionalProperties": False}

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def schema_text() -> str:
    schema = Config.model_json_schema(schema_generator=_AsWritten)
    schema = {"$schema": _AsWritten.schema_dialect} | schema
    return _HEADER + yaml.safe_dump(schema, sort_keys=False, default_flow_style=None, width=100)


if __name__ == "__main__":
    print(schema_text(), end="")
