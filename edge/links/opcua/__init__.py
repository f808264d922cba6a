"""The OPC UA link: a hardened asyncua server, and the messages as tags and methods."""
