"""The model that answers a scorer's prompts."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, Required, TypedDict, cast

from legato._checks import parse_keys
from legato._tasks import maybe_await
from legato.agent import Agent, legacy
from legato.agent.agent import runner_of
from legato.errors import ConfigError
from legato.loop.config.options import Options
from legato.loop.contracts.result import Result
from legato.models.resolve import FromLegacy, ModelLike, parse_model_option, parse_models
from legato.schemas import Schema


class JudgeOption(TypedDict, total=False):
    """A judge. A bare model will do too."""

    model: Required[ModelLike]
    """The judge's model."""
    instructions: str
    """The judge's system prompt."""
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
        settings = parse_keys("judge", option, JudgeOption.__annotations__)
        if "model" not in settings:
            raise ConfigError("A judge needs a 'model'.")
        model = settings.pop("model")
        self._model = parse_model_option(model)
        self._options = cast("Options[Any]", settings)
        self._build_agent(self._model)  # Refuses bad settings now, and not at the first run.

    async def ask(self, prompt: str, schema: Schema | None, request_context: object) -> Result[Any]:
        """The judge's answer, through `generate_legacy` for a legacy adapter and `generate` for a current one."""
        chosen = self._model
        if callable(chosen):
            chosen = await maybe_await(chosen(request_context))
        models = parse_models(chosen)
        agent = self._build_agent(models)
        if isinstance(models[0], FromLegacy):
            return await legacy.generate(runner_of(agent), prompt, {"output": schema, "temperature": 0})
        structured_output: Any = None if schema is None else {"schema": schema}
        return await agent.generate(prompt, structured_output=structured_output, model_settings={"temperature": 0})

    def _build_agent(self, model: ModelLike) -> Agent:
        return Agent(name="judge", model=model, default_options=self._options)
