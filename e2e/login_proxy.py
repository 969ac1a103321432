"""Puts TLS and a login before a server: login_proxy.py HOST PORT PEM_FILE URL AUTHORIZATION"""

import ssl
import sys
import urllib.error
import urllib.request
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

host, port, pem_file, url, authorization = sys.argv[1:]


class Handler(BaseHTTPRequestHandler):
    def forward(self) -> None:
        body = self.rfile.read(int(self.headers.get("Content-Length", 0))) or None
        status, answer = 401, b""
        if self.headers["Authorization"] == authorization:
            headers = {name: self.headers[name] for name in ("Accept", "Content-Type") if name in self.headers}
            try:
                with urllib.request.urlopen(urllib.request.Request(url + self.path, body, headers)) as reply:
                    status, answer = reply.status, reply.read()
            except urllib.error.HTTPError as refusal:
                status, answer = refusal.code, refusal.read()
        self.send_response(status)
        self.send_header("Content-Length", str(len(answer)))
        self.end_headers()
        self.wfile.write(answer)

    do_GET = do_POST = forward


context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
context.load_cert_chain(pem_file)
server = ThreadingHTTPServer((host, int(port)), Handler)
server.socket = context.wrap_socket(server.socket, server_side=True)
server.serve_forever()
