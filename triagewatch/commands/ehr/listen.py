from triagewatch.commands import options

MLLP_PORT = 2575


def listen(
    host: options.Host = "127.0.0.1",
    port: options.Port = MLLP_PORT,
    cert: options.Cert = None,
    key: options.Key = None,
    client_ca: options.ClientCa = None,
) -> None:
    """Take HL7 v2 messages over MLLP, and acknowledge each once Kafka has it."""
    from triagewatch.settings import load_settings
    from triagewatch.workflows.run_services import run_listener

    run_listener(load_settings(), host, port, options.tls_of(cert, key, client_ca))
