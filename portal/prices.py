"""What models cost, in US dollars for a million tokens."""

import re
from typing import Annotated, Any

from django import forms
from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidationError

Rate = Annotated[float, Field(ge=0, le=10**6)]


class Price(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    input: Rate
    output: Rate
    cached_input: Rate | None = None

    def of(self, prompt_tokens: int, completion_tokens: int, cached_tokens: int = 0) -> float:
        cached = 0 if self.cached_input is None else min(cached_tokens, prompt_tokens)
        prompt = (prompt_tokens - cached) * self.input + cached * (self.cached_input or 0)
        return (prompt + completion_tokens * self.output) / 1e6


_PRICES = TypeAdapter(dict[Annotated[str, Field(pattern=r"^\S+$", max_length=200)], Price])


class PricesField(forms.Field):
    """Prices by model: a JSON object, or lines of `model input output [cached input]`."""

    widget = forms.Textarea(attrs={"rows": 3, "placeholder": "my-model  1.25  10  0.125"})

    def __init__(self, help_text: str = "") -> None:
        rule = (
            "US dollars for a million tokens. One model a line: name, input, output, and cached input if any."
        )
        super().__init__(required=False, help_text=f"{rule} {help_text}".strip())

    def prepare_value(self, value: Any) -> Any:
        if not isinstance(value, dict):
            return value
        return "\n".join(
            "  ".join([model, *(f"{price[key]:.10g}" for key in Price.model_fields if key in price)])
            for model, price in value.items()
        )

    def to_python(self, value: Any) -> dict[str, Any]:
        if isinstance(value, str):
            lines = [re.findall(r"[^\s,=$]+", line) for line in value.splitlines()]
            if any(len(words) not in (0, 3, 4) for words in lines):
                raise forms.ValidationError(
                    "Give each model's name with two or three numbers, as in: big 1.25 10"
                )
            value = {it[0]: dict(zip(Price.model_fields, it[1:], strict=False)) for it in lines if it}
        try:
            prices = _PRICES.validate_python(value or {})
        except ValidationError as error:
            problem = error.errors()[0]
            raise forms.ValidationError(
                f"{' '.join(map(str, problem['loc']))[:250]}: {problem['msg']}."
            ) from None
        return {model: price.model_dump(exclude_none=True) for model, price in prices.items()}
