"""An MCP server of protocol version 2025-06-18 on stdio, whose questions do not name their call.

`book(guest, delay)` asks for a table after `delay` seconds, and `nap(delay)` asks nothing.
"""

import json
import queue
import sys
import threading
import time
import uuid

answers = {}
printing = threading.Lock()
FORM = {"type": "object", "properties": {"table": {"type": "integer"}}, "required": ["table"]}


def send(**message):
    with printing:
        print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def call(request_id, name, arguments):
    time.sleep(arguments.get("delay", 0))
    said = []
    for _ in range(arguments.get("rounds", 1) if name == "book" else 0):
        question_id = uuid.uuid4().hex
        answers[question_id] = queue.Queue()
        params = {"message": f"Which table for {arguments['guest']}?", "requestedSchema": FORM}
        send(id=question_id, method="elicitation/create", params=params)
        said.append(answers[question_id].get().get("result", "refused"))
    send(id=request_id, result={"content": [{"type": "text", "text": json.dumps([arguments.get("guest"), *said])}]})


for line in sys.stdin:
    message = json.loads(line)
    method = message.get("method")
    if method is None:
        answers[message["id"]].put(message)
    elif method == "initialize":
        about = {"serverInfo": {"name": "asking", "version": "1"}, "capabilities": {"tools": {}}}
        send(id=message["id"], result={"protocolVersion": "2025-06-18", **about})
    elif method == "tools/list":
        tools = [{"name": name, "inputSchema": {"type": "object"}} for name in ("book", "nap")]
        send(id=message["id"], result={"tools": tools})
    elif method == "tools/call":
        arguments = (message["id"], message["params"]["name"], message["params"]["arguments"])
        threading.Thread(target=call, args=arguments, daemon=True).start()
    elif "id" in message:
        send(id=message["id"], error={"code": -32601, "message": "Method not found"})
