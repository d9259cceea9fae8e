"""The coding agent in the studio: PROJECT=/tmp/sample legato dev served:agent"""

import os
from pathlib import Path

from coding_agent import MODEL, build_agent

agent = build_agent(Path(os.environ["PROJECT"]), MODEL)
