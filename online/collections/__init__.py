"""Collections: values from outside contributors, who send one once and leave. docs/collections.md has the protocol."""
