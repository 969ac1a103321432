"""Adds the contexts and GUIDs of Confluent's registry, which Apicurio lacks: contexts_proxy.py PORT URL OTHER_URL

Subjects with `elsewhere` in their names are in the context `.other`, which is the second registry. So both contexts
give out the same numbers. A GUID is its schema's number in the first.
"""

import json
import sys
import urllib.error
import urllib.parse
import urllib.request
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

port, url, other_url = sys.argv[1:]
CONTEXT = ":.other:"


class Handler(BaseHTTPRequestHandler):
    def forward(self) -> None:
        body = self.rfile.read(int(self.headers.get("Content-Length", 0))) or None
        path = urllib.parse.unquote(self.path)
        is_other = CONTEXT in path or "elsewhere" in path
        if path.startswith("/schemas/guids/"):
            path = f"/schemas/ids/{uuid.UUID(path.split('/')[-1].split('?')[0]).int}"
        target = (other_url if is_other else url) + path.replace(CONTEXT, "")
        try:
            with urllib.request.urlopen(urllib.request.Request(target, body, {"Content-Type": "application/json"})) as reply:
                status, answer = reply.status, json.load(reply)
        except urllib.error.HTTPError as refusal:
            status, answer = refusal.code, json.load(refusal)
        if isinstance(answer, dict) and "id" in answer:
            answer["guid"] = str(uuid.UUID(int=answer["id"]))
        if isinstance(answer, dict) and "schema" in answer and is_other:
            answer["subject"] = CONTEXT + answer.get("subject", "elsewhere")
        text = json.dumps(answer).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(text)))
        self.end_headers()
        self.wfile.write(text)

    do_GET = do_POST = forward


ThreadingHTTPServer(("127.0.0.1", int(port)), Handler).serve_forever()
