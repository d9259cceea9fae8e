"""What the fork server of the durable tests loads before it makes any process."""

import pytest  # noqa: F401
import sqlalchemy.dialects.postgresql
import sqlalchemy.dialects.sqlite  # noqa: F401

import tests.durable.app
import tests.support.provider  # noqa: F401
from legato.models import Usage
from legato.models.prices import Charge, cost_of

cost_of(Charge("openai/gpt-4o-mini", Usage(1, 1)))  # This loads the price list.
