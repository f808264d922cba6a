"""How far commissioning has come: what `platevision check` says after its findings."""
