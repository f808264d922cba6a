"""Plan-view prediction and control, strip flatness and converter oxygen."""
