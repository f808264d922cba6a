"""The domain: contours, pieces, thickness profiles, limits, records and messages. It imports no other part."""
