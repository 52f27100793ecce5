"""An MCP server with one tool, which notes each call in a file: `mcp_server.py NAME FILE`."""

import json
import sys
from pathlib import Path

name, log = sys.argv[1], Path(sys.argv[2])
TOOL = {
    "name": "lookup",
    "description": f"Look an item up in the {name} list.",
    "inputSchema": {
        "type": "object",
        "properties": {"item": {"type": "string"}},
        "required": ["item"],
    },
    "annotations": {"readOnlyHint": True},
}


def answer(method, params):
    if method == "initialize":
        about = {"capabilities": {"tools": {}}, "serverInfo": {"name": name, "version": "1"}}
        return {"result": {"protocolVersion": params["protocolVersion"], **about}}
    if method == "tools/list":
        return {"result": {"tools": [TOOL]}}
    if method == "tools/call":
        found = f"{name} has {params['arguments']['item']}"
        with log.open("a") as file:
            print(found, file=file)
        return {"result": {"content": [{"type": "text", "text": found}]}}
    return {"error": {"code": -32601, "message": "No such method."}}


for line in sys.stdin:
    if "id" in (request := json.loads(line)):
        reply = answer(request["method"], request.get("params"))
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}), flush=True)
