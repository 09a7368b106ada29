"""The node: routes, the store of stock, coordination with other nodes, and the relay for workers."""
