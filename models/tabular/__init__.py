"""What the flatness and oxygen models share: both learn named outputs from the named columns of a plant table."""
