"""A site's models, which one is live, and the audit log of how it got there."""
