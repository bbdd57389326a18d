import socket
import threading
from contextlib import contextmanager, suppress

import pytest

from schemas.ehr.hl7.result import Result
from streams.delivery import receiver
from streams.errors import OutageError
from streams.tls import tls_for_clients
from tests.servers.certificates import Certificates
from tests.servers.ports import LOOPBACK
from triagewatch.settings import Settings

RESULT = Result("C1", b"MSH|")


def ack(code, control_id="C1", error=""):
    return f"\x0bMSH|^~\\&|||||||ACK|9|P|2.5\rMSA|{code}|{control_id}|zebra\r{error}\x1c\r".encode()


@contextmanager
def answering(answer, tls=None):
    """It closes each connection after one message, as some engines do."""

    def serve():
        with suppress(OSError):
            while link := server.accept()[0]:
                with (
                    suppress(OSError),
                    tls.wrap_socket(link, server_side=True) if tls else link as link,
                ):
                    link.recv(4096)
                    link.sendall(answer) if answer else link.recv(1)

    with socket.create_server((LOOPBACK, 0)) as server:
        threading.Thread(target=serve, daemon=True).start()
        yield f"mllp://{LOOPBACK}:{server.getsockname()[1]}"
        server.shutdown(socket.SHUT_RDWR)


@pytest.mark.parametrize(
    ("answer", "is_accepted", "is_final"),
    [
        (ack("CA"), True, True),
        (ack("AE", "earlier") + ack("AA"), True, True),
        (ack("AE"), False, True),
        (ack("AR", error="ERR|||204^zebra|E\r"), False, True),
        (ack("AR", error="ERR|PID^1^3^101&zebra\r"), False, True),
        (ack("AR", error="ERR|||207^zebra|E\r"), False, False),
        (ack("zebra"), False, False),
        (ack("AE", ""), False, True),
    ],
)
def test_a_reply_is_read_and_never_quoted(answer, is_accepted, is_final):
    with answering(answer) as url:
        link = Settings(results_to=url).receiver
        for reply in (link.send(RESULT), link.send(RESULT)):
            assert (reply.is_accepted, reply.is_final) == (is_accepted, is_final)
            assert "zebra" not in str(reply).lower()


@pytest.mark.parametrize("answer", [b"", b"\x0bzebra\x1c\r", ack("AA", "another"), ack("AA", "")])
def test_anything_but_its_acknowledgement_is_an_outage(answer, monkeypatch):
    monkeypatch.setattr(receiver, "REPLY_SECONDS", 0.2)
    with answering(answer) as url, pytest.raises(OutageError) as outage:
        Settings(results_to=url).receiver.send(RESULT)
    assert "zebra" not in str(outage.value)


def test_tls_checks_both_ends(tmp_path):
    files = Certificates.issue(tmp_path)
    with answering(ack("AA"), tls_for_clients(files.server, None, files.authority)) as url:
        trusting = {"results_to": url, "results_ca_file": files.authority}
        own = {"results_cert_file": files.client, "results_key_file": files.client_key}
        assert Settings(**trusting, **own).receiver.send(RESULT).is_accepted
        with pytest.raises(OutageError):
            Settings(**trusting).receiver.send(RESULT)
        with pytest.raises(OutageError, match="results_ca_file"):
            Settings(results_to=url.replace("mllp", "mllps")).receiver.send(RESULT)
