"""Plan-view prediction and control, strip flatness and converter oxygen."""

import os

# onnxruntime otherwise keeps a device id and uploads usage events. It reads this once, when it is first imported.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
