"""The site's settings, and the parts of the program that they configure."""

from triagewatch.settings.file import settings_source, use_settings_file
from triagewatch.settings.settings import Settings, load_settings

__all__ = ["Settings", "load_settings", "settings_source", "use_settings_file"]
