-- Format version 2; migrations.py leads to it. record_schema.py gives the keys of the JSON records.
-- Columns ending in _at are seconds since 1970; those in _s are on the service's steady clock.

-- The clock's offset, the standing alarms, and what the configuration last said of mode and model.
CREATE TABLE facts (name TEXT PRIMARY KEY, value NOT NULL) WITHOUT ROWID;

-- One narrow row for each piece, for searches, trends and reports. All of it follows from the piece's record.
CREATE TABLE pieces (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    piece_id TEXT NOT NULL,
    created_at REAL NOT NULL,
    touched_s REAL NOT NULL,
    simulated INTEGER NOT NULL,
    rejected INTEGER NOT NULL,
    pass_count INTEGER NOT NULL,
    learnable INTEGER NOT NULL,  -- it is broadsided, with applied settings and all four ends, by whichever calibrations
    slab_thickness_mm REAL,  -- sizes are as they stood at the hold-out's draw, if there was one
    plate_thickness_mm REAL,
    plate_width_mm REAL,
    plate_length_mm REAL,
    width_ratio REAL,
    held_out INTEGER NOT NULL,
    hold_out_share REAL NOT NULL,  -- compare held-out pieces only with others whose share is above 0
    mode TEXT,
    model TEXT,
    setup_code TEXT,
    live INTEGER NOT NULL,  -- one of its sets is valid, unless it has just expired
    followed INTEGER,  -- the mill rolled what was recommended; never 0 for a set that had lapsed by then
    intermediate_area_mm2 REAL,  -- areas are of head and tail together
    predicted_area_mm2 REAL,
    area_mm2 REAL,
    crop_kg REAL,
    prediction_error_mm REAL,
    head_symmetry REAL,  -- of the finished plate, as it lay on the table
    tail_symmetry REAL,
    gives_feedback INTEGER NOT NULL DEFAULT 0,  -- the controller may learn from it, if only by one stand's ends or widths
    route TEXT NOT NULL DEFAULT 'broadsided',
    outcome TEXT,  -- as setup_code, but expired or withdrawn if the set lapsed before the mill had rolled it
    expected_saving_mm2 REAL,  -- of the advice, whether or not it was sent
    sizing_code TEXT,  -- for the sizing pass, as setup_code, outcome, followed and expected_saving_mm2 for broadsiding
    sizing_outcome TEXT,
    sizing_followed INTEGER,
    sizing_saving_mm2 REAL,
    length_mm REAL,  -- these are of the finished plate's whole outline, hot
    width_error_mm REAL,  -- its mean width, less that of its last pass
    camber_mm REAL,
    yield_share REAL,
    fit TEXT,  -- whether it makes its order: fits, marginal or short
    side_mm2 REAL,  -- what its uneven width loses: the mean width less the least, between the shear lines
    side_kg REAL,
    width_prediction_error_mm REAL,
    grade TEXT NOT NULL DEFAULT '',  -- in capitals
    given_length_percent REAL,  -- by how much the cold size that Level 2 rolled to exceeds the order with its side trim
    given_width_mm REAL,
    needed_length_percent REAL,  -- by how much it exceeds the largest rectangle
    needed_width_mm REAL,
    uncertain_length_percent REAL,  -- the uncertainty of these needs
    uncertain_width_mm REAL
);
CREATE INDEX pieces_by_name ON pieces (piece_id);
CREATE INDEX pieces_by_time ON pieces (created_at);
CREATE INDEX pieces_by_touch ON pieces (touched_s);
CREATE INDEX live_pieces ON pieces (id) WHERE live;
CREATE INDEX learnable_pieces ON pieces (id) WHERE learnable;

-- A PieceRecord as JSON: slab, settings, passes, contours and forecast.
CREATE TABLE piece_records (id INTEGER PRIMARY KEY REFERENCES pieces ON DELETE CASCADE, record TEXT NOT NULL);

-- Every set that was issued, replaced ones too, as an IssuedSetup in JSON.
CREATE TABLE setups (
    sequence INTEGER PRIMARY KEY AUTOINCREMENT,
    piece INTEGER NOT NULL REFERENCES pieces ON DELETE CASCADE,
    record TEXT NOT NULL,
    profiled_pass TEXT NOT NULL DEFAULT 'broadsiding'
);
CREATE INDEX setups_by_piece ON setups (piece);

-- Every end that a camera saw, attributed or not, as an EndRecord in JSON.
CREATE TABLE ends (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    camera TEXT NOT NULL,
    seen_s REAL NOT NULL,
    seen_at REAL NOT NULL,
    code TEXT NOT NULL,
    piece INTEGER,
    record TEXT NOT NULL
);
CREATE INDEX ends_by_time ON ends (seen_s);
CREATE INDEX ends_by_piece ON ends (piece) WHERE piece IS NOT NULL;

-- Ends counted by their attribution's code and by the hour since 1970, so that a year's refusals sum quickly.
CREATE TABLE end_counts (
    hour INTEGER, camera TEXT, code TEXT, count INTEGER NOT NULL, PRIMARY KEY (hour, camera, code)
) WITHOUT ROWID;
CREATE TRIGGER count_new_end AFTER INSERT ON ends BEGIN
    INSERT INTO end_counts VALUES (CAST(new.seen_at / 3600 AS INTEGER), new.camera, new.code, 1)
    ON CONFLICT (hour, camera, code) DO UPDATE SET count = count + 1;
END;
CREATE TRIGGER recount_end AFTER UPDATE ON ends BEGIN
    UPDATE end_counts SET count = count - 1
    WHERE (hour, camera, code) = (CAST(old.seen_at / 3600 AS INTEGER), old.camera, old.code);
    INSERT INTO end_counts VALUES (CAST(new.seen_at / 3600 AS INTEGER), new.camera, new.code, 1)
    ON CONFLICT (hour, camera, code) DO UPDATE SET count = count + 1;
END;
CREATE TRIGGER uncount_end AFTER DELETE ON ends BEGIN
    UPDATE end_counts SET count = count - 1
    WHERE (hour, camera, code) = (CAST(old.seen_at / 3600 AS INTEGER), old.camera, old.code);
END;

CREATE TABLE calibrations (id TEXT PRIMARY KEY, yaml TEXT NOT NULL) WITHOUT ROWID;
-- The calibration that each camera last started with.
CREATE TABLE cameras (name TEXT PRIMARY KEY, calibration TEXT NOT NULL) WITHOUT ROWID;

-- Who changed the mode or the model, or acknowledged an alarm.
CREATE TABLE changes (
    id INTEGER PRIMARY KEY,
    changed_at REAL NOT NULL,
    kind TEXT NOT NULL,
    value TEXT NOT NULL,
    who TEXT NOT NULL
);
CREATE INDEX changes_by_kind ON changes (kind);
