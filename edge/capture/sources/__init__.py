"""Where frames come from: a GenICam camera, a recording or a live feed."""
