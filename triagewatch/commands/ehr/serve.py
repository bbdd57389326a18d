from triagewatch.commands import options

API_PORT = 8788


def serve(
    host: options.Host = "127.0.0.1",
    port: options.Port = API_PORT,
    cert: options.Cert = None,
    key: options.Key = None,
    client_ca: options.ClientCa = None,
) -> None:
    """Take referrals and labels over HTTP, and answer a referral with its prediction."""
    from triagewatch.settings import load_settings
    from triagewatch.workflows.run_services import run_api

    run_api(load_settings(), host, port, options.tls_of(cert, key, client_ca))
