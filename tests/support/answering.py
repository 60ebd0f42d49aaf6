"""The HTTP side of a stand-in backend."""

from http.server import BaseHTTPRequestHandler


class Answering(BaseHTTPRequestHandler):
    def answer(self, status, headers, body):
        self.send_response(status)
        for name, value in {**headers, "Content-Length": len(body)}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        """Tests read what was asked from the server itself."""
