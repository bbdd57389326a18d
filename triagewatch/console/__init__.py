"""The web console, and the same views as one HTML file. No page has patient text or a script."""
