"""The links to the mill's Level 2: OPC UA, JSON lines and binary telegrams. docs/mill-interface.md specifies them."""
