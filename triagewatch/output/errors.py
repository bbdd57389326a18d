"""Says what went wrong in one message, which quotes no patient and no password."""

import sqlite3
import ssl

import redis.exceptions
import redis.sentinel
from kafka.errors import AuthorizationError, InvalidTimestampError, MessageSizeTooLargeError

from schemas import InputError
from streams.runtime.logs import describe_fault
from streams.runtime.retry import server_behind

MODEL_EXTRA = {
    "onnx",
    "onnxruntime",
    "safetensors",
    "sklearn",
    "tokenizers",
    "torch",
    "transformers",
}


def explain_fault(error: Exception) -> str:
    """What is wrong and, after a semicolon, what to do."""
    if isinstance(error, ModuleNotFoundError) and error.name in MODEL_EXTRA:
        return 'this needs the classifier; run `pip install ".[model]"`'
    match error:
        case redis.exceptions.AuthenticationError():
            return "Redis has refused the password, or wants one; check redis_password"
        case redis.exceptions.ConnectionError(__context__=ssl.SSLCertVerificationError() as cause):
            return (
                f"Redis has a certificate that cannot be trusted ({cause.verify_message}); "
                "check redis_ca_file and the host name"
            )
        case InvalidTimestampError() | MessageSizeTooLargeError():
            what = "time" if isinstance(error, InvalidTimestampError) else "size"
            return (
                f"a topic refused a record for its {what}; `triagewatch doctor` names the setting"
            )
        case redis.sentinel.MasterNotFoundError():
            return (
                "no Sentinel names a primary for Redis; check that they run, the name in the "
                "setting redis, and redis_sentinel_password"
            )
        case AuthorizationError():
            return (
                f"this Kafka user lacks a permission ({type(error).__name__}); "
                "docs/clusters.md lists them"
            )
    if server := server_behind(error):
        setting = f"TRIAGEWATCH_{server.upper()}"
        return f"cannot use {server} ({type(error).__name__}); check that it runs, and {setting}"
    if isinstance(error, InputError) or (isinstance(error, OSError) and error.strerror):
        return str(error)
    if isinstance(error, sqlite3.OperationalError):
        return f"cannot use the case archive ({error.sqlite_errorname}); check the disk"
    return f"Triagewatch met a fault of its own\n{describe_fault(error)}"
