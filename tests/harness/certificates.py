# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The memlane authors

"""A CA, and the certificates and password files that tests of TLS and logins use."""

import contextlib
import socket
import ssl

from .clients import Client
from .processes import run
from .waiting import PATIENCE_S

USER, PASSWORD = "app", "s3cret:word"


def log_in(client, user=USER, password=PASSWORD):
    return client.set("auth", f"{user} {password}")


def is_served(connect):
    """Whether the client that `connect` makes gets an answer."""
    with contextlib.suppress(ssl.SSLError, ConnectionError), connect() as client:
        return client.command("version").startswith(b"VERSION ")
    return False


class Certificates:
    """`ca` has signed `server`, `renewed` and `client`. `stranger` has signed itself."""

    def __init__(self, directory):
        self.directory = directory
        self.ca = self._make("ca")
        self.stranger = self._make("stranger")
        signed = ("-CA", self.ca, "-CAkey", self.key("ca"), "-addext", "basicConstraints=CA:FALSE")
        named = ("-addext", "subjectAltName=DNS:cache.test,IP:127.0.0.1")
        self.server = self._make("server", *signed, *named)
        self.renewed = self._make("renewed", *signed, *named)
        self.client = self._make("client", *signed)
        self.passwords = directory / "passwords"
        self.passwords.write_text(f"{USER}:{PASSWORD}\nother:another\n")
        self.wrong_password = directory / "wrong"
        self.wrong_password.write_text(f"{USER}:another\n")
        self.flags = ("-Z", "-o", f"ssl_chain_cert={self.server},ssl_key={self.key('server')}")
        self.mutual_flags = (*self.flags, "-o", f"ssl_verify_mode=2,ssl_ca_cert={self.ca}")
        self.all_flags = (*self.mutual_flags, "-Y", self.passwords)
        # The keys of [client] for a server with all those.
        self.client_settings = {"tls-ca": self.ca, "tls-cert": self.client,
                                "tls-key": self.key("client"), "auth-file": self.passwords}
        self.client_section = "[client]\n" + "".join(
            f"{name} = {value}\n" for name, value in self.client_settings.items())

    def key(self, name):
        return self.directory / f"{name}.key"

    def _make(self, name, *flags):
        path = self.directory / f"{name}.pem"
        run("openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256",
            "-noenc", "-days", 30, "-subj", f"/CN={name}", "-keyout", self.key(name), "-out", path,
            *(flags or ("-addext", "keyUsage=keyCertSign,digitalSignature")))
        return path

    def context(self, identity=None, version=ssl.TLSVersion.TLSv1_3):
        context = ssl.create_default_context(cafile=self.ca)
        context.maximum_version = version
        if identity:
            context.load_cert_chain(self.directory / f"{identity}.pem", self.key(identity))
        return context

    def connect(self, address, identity=None, context=None, **options):
        plain = socket.create_connection(address, PATIENCE_S)
        plain.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return Client((context or self.context(identity)).wrap_socket(
            plain, server_hostname="cache.test", **options))

    def connect_and_log_in(self, address):
        client = self.connect(address, "client")
        assert log_in(client) == b"STORED"
        return client
