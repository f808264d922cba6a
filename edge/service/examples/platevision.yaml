# The platevision service. Test this file with `platevision check`, then start it with `platevision run`.
# Paths count from this file's folder. A key that is commented out shows its default or an example.

data_folder: data  # the history, key frames and models; on a local disk. Under systemd: /var/lib/platevision
limits: limits.yaml  # what the mill may be asked for

# shadow: advice is only recorded. advisory: it is sent for an operator to take. closed_loop: the mill may apply it.
mode: shadow

# The service needs no model, since it learns from each piece. One that is named here gives it a start.
# model: bundle
# learning: on  # off: keep to that bundle, with no exploring and no retraining
# hold_out_share: 0.1  # keep this share of slabs, drawn at random, on the mill's own settings to prove the saving
# setup_lifetime_s: 300  # from the slab request until its settings expire
# trim_mm: 25  # side trim, for each piece that Level 2 gives none for
# shrinkage_percent: 1.2  # of a plate as it cools, for its cold sizes and cuts

# Either camera may be left out. On a mill with one stand, keep one and give it `stands`.
cameras:
  roughing:
    serial: "40000001"  # in quotes
    calibration: roughing.yaml  # from `platevision calibrate`
    # producer: /opt/vendor/producer.cti  # by default, those on GENICAM_GENTL64_PATH
    # frames_per_s: 20
    # exposure: {max_speed_m_s: 3}  # steered to suit each plate; or fixed, as in {time_us: 500}
    # features: {PixelFormat: Mono8}
  finishing:
    serial: "40000002"
    calibration: finishing.yaml
    # stands: [roughing, finishing]  # whose passes bring pieces into its view; by default, the one it is named for
    # side: exit  # or entry
    # least_travel_s: 0  # on a long table: from a bite until the piece can first be in view
    # recording: frames  # instead of serial: a folder of images, or a video

# tracking:
#   window_s: 60  # from the bite of a last pass until the piece has surely reached the camera
#   clearing_s: 10  # how long a piece may take to leave after the next one's bite
#   least_gap_s: 15  # the shortest time from a piece's last bite to the next piece's first
#   width_tolerance_mm: 40  # between the measured width and Level 2's

# Only this computer can connect until a host is changed.
links:
  tcp:
    host: 127.0.0.1
    json_port: 4850
    telegram_port: 4851
    # level2_peers: [192.0.2.10]  # needed beyond 127.0.0.1
  opcua:
    host: 127.0.0.1
    port: 4840
    # certificates: certificates  # needed beyond 127.0.0.1; see `platevision certificates --help`

# dashboard:  # `platevision login` sets who may make changes there
#   host: 127.0.0.1
#   port: 8850
#   names: [gauge.mill.example]  # what browsers on other computers call this one
#   tls: {certificate: dashboard.pem, key: dashboard.key}  # needed beyond 127.0.0.1

# history:
#   max_gb: 20  # the oldest key frames go first, then the oldest pieces
#   keep_free_gb: 1

# sisters: {flatness: flatness-bundle, oxygen: oxygen-bundle}

# metrics: {host: 127.0.0.1, port: 9850}  # for Prometheus
