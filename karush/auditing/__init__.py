"""Certify an answer from any source, and diagnose why it is not optimal."""

from karush.auditing.api import audit
from karush.auditing.report import Audit

__all__ = ["Audit", "audit"]
