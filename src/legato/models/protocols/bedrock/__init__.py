"""Amazon Bedrock's Converse and ConverseStream."""

from legato.models.protocols.bedrock.request import Converse

EXCHANGE = Converse

__all__ = ["EXCHANGE", "Converse"]
