"""What `legato worker` and `legato batch` import in the tests. The environment says how to build the application."""

import json
import os

from legato import Agent, get_model
from legato.durable import Schedule
from legato.workflows import Workflow
from tests.durable.app import App

settings = json.loads(os.environ["APP_SETTINGS"])
app = App(**settings)
agent = app.agent
stranger = Agent(name="stranger", model=app.model)
unpriced = Agent(name="unpriced", model=get_model("openai-chat/home-made", base_url=settings["provider_url"]))
brief = app.plain_agent("brief", default_options={"stop_when": lambda steps: True})
payments = app.payments()
flows = [app.orders(), app.naps(), app.questions()]


def __getattr__(name):
    """A durable workflow chooses the process's database, so it is made only for the command that asks for it."""
    if name != "ticking":
        raise AttributeError(name)
    return app.durably(Workflow("ticking").then(app.step("tick")), schedules=[Schedule("* * * * * *", input="a")])
