"""Collections: secret values from outside contributors, who send one value and leave. See
docs/design/collections-and-secrets.md.
"""
