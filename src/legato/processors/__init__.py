"""The built-in processors. Each uses only what `ProcessorContext` gives to any other."""

from legato.loop.config.retry import StreamErrorRetryProcessor
from legato.loop.config.structured import StructuredOutputProcessor
from legato.loop.contracts.caps import PlannedRequest
from legato.loop.contracts.processor import ProcessorContext
from legato.processors.judging.injection import PromptInjectionDetector
from legato.processors.judging.moderation import ModerationProcessor
from legato.processors.pii.detector import PIIDetector
from legato.processors.prompt.compaction import CompactionProcessor
from legato.processors.prompt.token_limiter import TokenLimiterProcessor
from legato.processors.prompt.tool_call_filter import ToolCallFilter
from legato.processors.regex_filter import RegexFilterProcessor
from legato.processors.spending.budget import Budget
from legato.processors.spending.cost import TokenCostControl
from legato.processors.unicode import UnicodeNormalizer

__all__ = [
    "Budget",
    "CompactionProcessor",
    "ModerationProcessor",
    "PIIDetector",
    "PlannedRequest",
    "ProcessorContext",
    "PromptInjectionDetector",
    "RegexFilterProcessor",
    "StreamErrorRetryProcessor",
    "StructuredOutputProcessor",
    "TokenCostControl",
    "TokenLimiterProcessor",
    "ToolCallFilter",
    "UnicodeNormalizer",
]
