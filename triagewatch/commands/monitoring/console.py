from triagewatch.commands import options


def console(
    host: options.Host = "127.0.0.1",
    port: options.ConsolePort = options.CONSOLE_PORT,
) -> None:
    """Serve the web console: see what changed, and approve or roll back a model."""
    from streams.runtime.logs import start_logging
    from triagewatch.console.live_site import LiveSite
    from triagewatch.console.server import serve_console
    from triagewatch.settings import load_settings

    settings = load_settings()
    start_logging("console", settings.log_level, settings.log_format)
    serve_console(
        LiveSite(settings),
        host,
        port,
        settings.console_secret,
        in_browser=False,
        approvers=settings.approvers,
    )
