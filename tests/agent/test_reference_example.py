"""The extended example of Mastra's reference page for generateLegacy(), in Python."""

from typing import Literal

from pydantic import BaseModel

from legato import Agent
from legato.processors import ModerationProcessor, TokenLimiterProcessor


class Sentiment(BaseModel):
    sentiment: Literal["positive", "negative", "neutral"]
    confidence: float


async def test_the_extended_example(provider, new_memory, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", f"{provider.url}/v1")
    monkeypatch.setenv("OPENAI_API_KEY", "sk-test")
    harmless = '{"category_scores": null, "reason": null}'
    provider.script("What a fine picture.", harmless, '{"sentiment": "positive", "confidence": 0.9}', harmless)
    agent = Agent(name="example", instructions="Be helpful.", model="openai/gpt-5.6", memory=new_memory())

    result = await agent.generate_legacy(
        [
            {"role": "user", "content": "message for agent"},
            {
                "role": "user",
                "content": [
                    {"type": "text", "text": "message for agent"},
                    {"type": "image", "imageUrl": "https://example.com/image.jpg", "mimeType": "image/jpeg"},
                ],
            },
        ],
        temperature=0.7,
        max_steps=3,
        memory={"thread": "user-123", "resource": "test-app"},
        tool_choice="auto",
        provider_options={"openai": {"reasoningEffort": "high"}},
        structured_output={"schema": Sentiment, "model": "openai/gpt-5.6-sol", "error_strategy": "warn"},
        output_processors=[ModerationProcessor(model="openai/gpt-5-mini"), TokenLimiterProcessor(max_tokens=1000)],
    )

    assert (result.text, result.object) == ("What a fine picture.", Sentiment(sentiment="positive", confidence=0.9))
    assert [body["model"] for body in provider.requests] == ["gpt-5.6", "gpt-5-mini", "gpt-5.6-sol", "gpt-5-mini"]
    assert (provider.requests[0]["reasoning"], result.usage.input_tokens) == ({"effort": "high"}, 40)
    assert "https://example.com/image.jpg" in provider.sent(0)
    assert len(await agent.memory.messages("user-123", resource="test-app")) == 3
