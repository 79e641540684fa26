"""A service that routes a customer's message to a team. Start it with `python server.py [PORT]`."""

import json
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

KEYWORDS = {
    "billing": ("charge", "invoice", "refund", "card", "price", "pay"),
    "technical": ("crash", "error", "slow", "broken", "blank"),
}


def route(message: str) -> str:
    return next((team for team, words in KEYWORDS.items() if any(it in message.lower() for it in words)), "account")


class Handler(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        asked = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps({"team": route(asked["text"])}).encode())


if __name__ == "__main__":
    server = ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1]) if len(sys.argv) > 1 else 8000), Handler)
    print(f"http://127.0.0.1:{server.server_port}", flush=True)
    server.serve_forever()
