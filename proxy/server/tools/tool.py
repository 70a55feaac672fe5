"""A tool is declared once, and served over MCP, REST and the command line."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from pydantic import BaseModel, ValidationError

from proxy.conversation.caller import Caller
from proxy.errors import Refusal
from proxy.taste.fields import explain

if TYPE_CHECKING:
    from proxy.server.services import Services


@dataclass(frozen=True)
class Tool:
    name: str
    description: str
    arguments: type[BaseModel]
    run: Callable[["Services", Caller, Any], Awaitable[dict[str, Any]]]

    def without(self, blanks: tuple[object, ...], given: Mapping[str, Any]) -> dict[str, Any]:
        """Leaves out the optional arguments that hold one of `blanks`."""
        fields = self.arguments.model_fields.items()
        optional = {field.alias or name for name, field in fields if not field.is_required()}
        return {name: value for name, value in given.items() if not (name in optional and value in blanks)}

    async def call(self, services: "Services", caller: Caller, given: Mapping[str, Any]) -> dict[str, Any]:
        try:
            arguments = self.arguments.model_validate(self.without((None,), given))
        except ValidationError as error:
            raise Refusal(400, "invalid_arguments", f"{self.name}: {explain(error)}") from None
        return await self.run(services, caller, arguments)
