"""An MCP server on stdio that uses no SDK, so that it can say what an SDK would refuse.

python raw_mcp_server.py SCRIPT.json: the script has `pages` by cursor, `results` by tool, and `unlocked` tools.
"""

import json
import sys
from pathlib import Path

script = json.loads(Path(sys.argv[1]).read_text())


def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


for line in sys.stdin:
    request = json.loads(line)
    method, params = request.get("method"), request.get("params") or {}
    if "id" not in request:
        continue
    if method == "initialize":
        server = {"serverInfo": {"name": "raw", "version": "1"}, "instructions": "Water before you prune."}
        result = {"protocolVersion": "2025-06-18", "capabilities": {"tools": {"listChanged": True}}, **server}
    elif method == "tools/list" and params.get("cursor", "first") in script["pages"]:
        result = script["pages"][params.get("cursor", "first")]
    elif method == "tools/call":
        if params["name"] == "unlock":
            script["pages"]["first"]["tools"][:0] = script["unlocked"]
            send(method="notifications/tools/list_changed")
        echo = {"content": [{"type": "text", "text": json.dumps([params["name"], params.get("arguments")])}]}
        result = script.get("results", {}).get(params["name"], echo)
    else:
        send(id=request["id"], error={"code": -32601, "message": "Method not found"})
        continue
    send(id=request["id"], result=result)
