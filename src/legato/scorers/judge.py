"""The model that answers a scorer's prompts."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, Required, TypedDict

from legato._checks import parse_keys
from legato._tasks import maybe_await
from legato.agent import Agent
from legato.errors import ConfigError
from legato.models.resolve import FromLegacy, ModelLike, is_dynamic, parse_models
from legato.run.contracts.result import Result


class JudgeOption(TypedDict, total=False):
    """A judge. A bare model will do too."""

    model: Required[ModelLike]
    """The judge's model."""
    instructions: str
    """Its system prompt."""
    max_retries: int
    """Retries of a failed request. Default 2. A judge on a legacy adapter has only these."""
    error_processors: Sequence[object]
    """For a current adapter. By default one `StreamErrorRetryProcessor`."""
    max_processor_retries: int
    """For a current adapter: the budget that its error processors share."""


class Judge:
    """A checked `JudgeOption`."""

    def __init__(self, given: JudgeOption | ModelLike) -> None:
        option = given if isinstance(given, Mapping) else {"model": given}
        self._options = parse_keys("judge", option, JudgeOption.__annotations__)
        if "model" not in self._options:
            raise ConfigError("A judge needs a 'model'.")
        model = self._options.pop("model")
        self._model = model if is_dynamic(model) else parse_models(model)
        Agent(model=self._model, default_options=self._options)  # type: ignore[arg-type]

    async def ask(self, prompt: str, schema: Any, request_context: Any) -> Result[Any]:
        """The judge's answer, through `generate_legacy` for a legacy adapter and `generate` for a current one."""
        models = parse_models(await maybe_await(self._model(request_context))) if callable(self._model) else self._model
        agent = Agent(name="judge", model=models, default_options=self._options)  # type: ignore[arg-type]
        if isinstance(models[0], FromLegacy):
            return await agent._generate_legacy(prompt, {"output": schema, "temperature": 0})
        output: Any = schema and {"schema": schema}
        return await agent.generate(prompt, structured_output=output, model_settings={"temperature": 0})
