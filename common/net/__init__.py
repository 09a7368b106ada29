"""The transport between parties: mutually authenticated websockets that resume after a break."""
