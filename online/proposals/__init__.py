"""Proposals: consent to a computation between parties that are not online together. See docs/design/proposals.md."""

DEFAULT_LIFETIME = 7 * 86_400
