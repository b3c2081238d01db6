ALTER TABLE loans RENAME TO cache_hits;

-- Every row names its project, and so does every query. Only the rows of other projects than the
-- default are rewritten.
ALTER TABLE artifacts ADD COLUMN project TEXT NOT NULL DEFAULT 'default';
UPDATE artifacts SET project = (SELECT project FROM runs WHERE runs.id = artifacts.run)
    WHERE run IN (SELECT id FROM runs WHERE project <> 'default');
ALTER TABLE checkpoints ADD COLUMN project TEXT NOT NULL DEFAULT 'default';
UPDATE checkpoints SET project = (SELECT project FROM runs WHERE runs.id = checkpoints.run)
    WHERE run IN (SELECT id FROM runs WHERE project <> 'default');
ALTER TABLE events ADD COLUMN project TEXT NOT NULL DEFAULT 'default';
UPDATE events SET project = (SELECT project FROM runs WHERE runs.id = events.run)
    WHERE run IN (SELECT id FROM runs WHERE project <> 'default');
ALTER TABLE jobs ADD COLUMN project TEXT NOT NULL DEFAULT 'default';
UPDATE jobs SET project = (SELECT project FROM runs WHERE runs.id = jobs.run)
    WHERE run IN (SELECT id FROM runs WHERE project <> 'default');
ALTER TABLE cache_hits ADD COLUMN project TEXT NOT NULL DEFAULT 'default';
UPDATE cache_hits SET project = (SELECT project FROM runs WHERE runs.id = cache_hits.run)
    WHERE run IN (SELECT id FROM runs WHERE project <> 'default');
ALTER TABLE machines ADD COLUMN project TEXT NOT NULL DEFAULT 'default';
UPDATE machines SET project = (SELECT project FROM runs WHERE runs.id = machines.run)
    WHERE run IN (SELECT id FROM runs WHERE project <> 'default');
ALTER TABLE reservations ADD COLUMN project TEXT NOT NULL DEFAULT 'default';
UPDATE reservations SET project = (SELECT project FROM runs WHERE runs.id = reservations.run)
    WHERE run IN (SELECT id FROM runs WHERE project <> 'default');
ALTER TABLE search_log ADD COLUMN project TEXT NOT NULL DEFAULT 'default';
UPDATE search_log SET project = (SELECT project FROM runs WHERE runs.id = search_log.run)
    WHERE run IN (SELECT id FROM runs WHERE project <> 'default');
ALTER TABLE tasks ADD COLUMN project TEXT NOT NULL DEFAULT 'default';
UPDATE tasks SET project = (SELECT project FROM runs WHERE runs.id = tasks.run)
    WHERE run IN (SELECT id FROM runs WHERE project <> 'default');
ALTER TABLE uses ADD COLUMN project TEXT NOT NULL DEFAULT 'default';
UPDATE uses SET project = (SELECT project FROM runs WHERE runs.id = uses.run)
    WHERE run IN (SELECT id FROM runs WHERE project <> 'default');
ALTER TABLE calls ADD COLUMN project TEXT NOT NULL DEFAULT 'default';
UPDATE calls SET project = (SELECT project FROM runs WHERE runs.seq = calls.run)
    WHERE run IN (SELECT seq FROM runs WHERE project <> 'default');
ALTER TABLE cells ADD COLUMN project TEXT NOT NULL DEFAULT 'default';
UPDATE cells SET project = (SELECT project FROM runs WHERE runs.seq = cells.run)
    WHERE run IN (SELECT seq FROM runs WHERE project <> 'default');
ALTER TABLE dataset_rows ADD COLUMN project TEXT NOT NULL DEFAULT 'default';
UPDATE dataset_rows SET project = (SELECT project FROM datasets WHERE datasets.seq = dataset_rows.dataset)
    WHERE dataset IN (SELECT seq FROM datasets WHERE project <> 'default');
ALTER TABLE members ADD COLUMN project TEXT NOT NULL DEFAULT 'default';
UPDATE members SET project = (SELECT project FROM splits WHERE splits.seq = members.split)
    WHERE split IN (SELECT seq FROM splits WHERE project <> 'default');

-- How each role of a tree has had its requests adapted to its server.
CREATE TABLE adaptations (
    seq     {serial},
    project TEXT NOT NULL,
    run     TEXT NOT NULL,
    role    TEXT NOT NULL,
    key     TEXT NOT NULL, -- shared by models and schemas that a server would refuse alike
    settled TEXT NOT NULL,
    UNIQUE (run, role)
);
CREATE INDEX adaptations_by_key ON adaptations (key, seq);

-- Format 1 stored a reply to an adapted request under the fingerprint of the request as it was
-- before, so no run may take such a reply for an answer to that. Only a warning marks those trees.
UPDATE calls SET replayable = 0 WHERE root IN
    (SELECT seq FROM runs JOIN machines ON machines.run = runs.id
     WHERE machine LIKE '% refuses a temperature, so none is sent.%'
        OR machine LIKE '% refuses a JSON schema, so the format is asked for in words.%');

-- What the provider wants back, untouched, with the results of the reply's tool calls.
ALTER TABLE calls ADD COLUMN verbatim TEXT;

-- Why its calls wait for their provider.
ALTER TABLE tasks ADD COLUMN waiting TEXT;

-- The model that a reply says it is from.
ALTER TABLE calls ADD COLUMN reported_model TEXT;
ALTER TABLE cells ADD COLUMN reported_model TEXT;
ALTER TABLE cells ADD COLUMN credit TEXT;

-- Format 1 kept the replies to prompts that their server had cut, and only warned of it.
UPDATE calls SET replayable = 0 WHERE root IN
    (SELECT seq FROM runs JOIN machines ON machines.run = runs.id
     WHERE machine LIKE '% may be cutting long prompts without saying so%');

-- The revision of splitting and scoring that gives the run its result.
ALTER TABLE jobs ADD COLUMN revision BIGINT NOT NULL DEFAULT 2;
UPDATE jobs SET revision = 1 WHERE run IN (SELECT id FROM runs WHERE state = 'completed');

-- From here on grp is shared by near-duplicates too. This is the row's own key where that is
-- another, and it is by its key that `looks` and `parts` know a row.
ALTER TABLE members ADD COLUMN key BIGINT;

-- The part that a row was last given, in whichever dataset it stood.
CREATE TABLE parts (
    project TEXT NOT NULL,
    key     BIGINT NOT NULL,
    part    TEXT NOT NULL,
    PRIMARY KEY (project, key)
) {clustered};

-- Rows that a search learnt from or selected on. They outlast the search, as its versions do.
CREATE TABLE seen_rows (
    seq      {serial},
    project  TEXT NOT NULL,
    id       {bytes} NOT NULL,
    columns  TEXT NOT NULL,
    keys     {bytes} NOT NULL, -- 8 bytes each
    sources  TEXT NOT NULL, -- the datasets that held the rows, if they were in this store
    UNIQUE (project, id)
);

-- Who has seen them: a search, a version, or any prompt with some text.
CREATE TABLE seen_by (
    project TEXT NOT NULL,
    mark    BIGINT NOT NULL,
    record  BIGINT NOT NULL, -- seen_rows.seq
    PRIMARY KEY (project, mark, record)
) {clustered};

-- The version that a prompt's name stands for.
CREATE TABLE choices (
    project TEXT NOT NULL,
    series  TEXT NOT NULL,
    version TEXT NOT NULL,
    PRIMARY KEY (project, series)
);

-- What a cell's answer takes, whoever paid, and the neighbours that it was given.
ALTER TABLE cells ADD COLUMN input_tokens BIGINT;
ALTER TABLE cells ADD COLUMN output_tokens BIGINT;
ALTER TABLE cells ADD COLUMN cost BIGINT;
ALTER TABLE cells ADD COLUMN retrieved TEXT;

-- Training rows that versions retrieve their examples from. They outlast their dataset.
CREATE TABLE pool_rows (
    project   TEXT NOT NULL,
    pool      TEXT NOT NULL,
    position  BIGINT NOT NULL,
    entry     TEXT NOT NULL,
    embedding {bytes} NOT NULL, -- a signed byte for each dimension; empty until it has been made
    PRIMARY KEY (project, pool, position)
);

-- Set for a task that buys through a provider's batch: 0 while nothing is at the provider, 1 while
-- a batch may be, and 2 until the provider has been told that a user has called it off.
ALTER TABLE tasks ADD COLUMN batch BIGINT;
ALTER TABLE calls ADD COLUMN batched BIGINT NOT NULL DEFAULT 0;

CREATE TABLE routes (
    project TEXT NOT NULL,
    name TEXT NOT NULL,
    route TEXT NOT NULL,
    trial TEXT NOT NULL, -- of its canary
    PRIMARY KEY (project, name)
);

-- Every change to a route, with the state that it left. None is rewritten.
CREATE TABLE route_events (
    seq {serial},
    project TEXT NOT NULL,
    name TEXT NOT NULL,
    request TEXT, -- the id of a request that may be repeated
    at BIGINT NOT NULL,
    actor TEXT,
    action TEXT NOT NULL,
    reason TEXT NOT NULL,
    route TEXT NOT NULL,
    ended TEXT, -- the canary whose trial this ended, the version that it stood against, and the trial
    UNIQUE (project, request)
);
CREATE INDEX route_events_by_route ON route_events (project, name, seq);

CREATE TABLE route_requests (
    seq {serial},
    project TEXT NOT NULL,
    name TEXT NOT NULL,
    id {bytes} NOT NULL UNIQUE,
    at BIGINT NOT NULL,
    caller BIGINT, -- a digest of its user
    review BIGINT NOT NULL, -- 0 if it has no row to label, 1 if it has, and 2 if that is disputed too
    record TEXT NOT NULL,
    text TEXT
);
CREATE INDEX route_requests_by_route ON route_requests (project, name, seq);
CREATE INDEX route_requests_with_text ON route_requests (project, name, at) WHERE text IS NOT NULL;
CREATE INDEX route_requests_by_caller ON route_requests (project, name, caller) WHERE caller IS NOT NULL;

CREATE TABLE route_tallies (
    project TEXT NOT NULL,
    name TEXT NOT NULL,
    lane TEXT NOT NULL,
    version TEXT NOT NULL,
    tally TEXT NOT NULL,
    PRIMARY KEY (project, name, lane, version)
);

CREATE TABLE route_costs (
    project TEXT NOT NULL,
    name TEXT NOT NULL,
    day BIGINT NOT NULL, -- since 1970
    cost BIGINT NOT NULL,
    PRIMARY KEY (project, name, day)
);

-- The callers of whom a canary's trial has had a label, by their places in its draw.
CREATE TABLE route_callers (
    project TEXT NOT NULL,
    name TEXT NOT NULL,
    place BIGINT NOT NULL,
    PRIMARY KEY (project, name, place)
) {clustered};

CREATE TABLE labels (
    seq {serial},
    project TEXT NOT NULL,
    topic TEXT NOT NULL, -- a route's name, or for a dataset's rows "rows of " and a prompt's
    id {bytes} NOT NULL,
    subject {bytes} NOT NULL,
    source TEXT NOT NULL,
    at BIGINT NOT NULL,
    actor TEXT,
    pending BIGINT NOT NULL, -- it is yet to meet its request's record, and any canary's trial
    label TEXT NOT NULL,
    UNIQUE (project, id)
);
CREATE INDEX labels_by_subject ON labels (project, topic, subject);
CREATE INDEX labels_pending ON labels (seq) WHERE pending = 1;

-- An agent's steps, with its reply and with the cell that is made of that.
ALTER TABLE calls ADD COLUMN trace TEXT;
ALTER TABLE cells ADD COLUMN trace TEXT;

-- The job as its client gave it, to start again from. Null for a run that no client's job began.
ALTER TABLE jobs ADD COLUMN given {bytes};

ALTER TABLE tokens ADD COLUMN expires_at BIGINT;

-- Expenses name their model and spender, and keep both when their run is deleted.
ALTER TABLE expenses RENAME TO expenses_by_root;
CREATE TABLE expenses (
    project TEXT NOT NULL,
    period  TEXT NOT NULL, -- the month, as 2030-01
    root    TEXT NOT NULL,
    model   TEXT NOT NULL,
    spender TEXT NOT NULL,
    cost    BIGINT NOT NULL,
    CONSTRAINT expenses_by_model PRIMARY KEY (project, period, root, model)
);
INSERT INTO expenses SELECT project, period, root, '', COALESCE((SELECT actor FROM events
    WHERE events.root = expenses_by_root.root ORDER BY seq LIMIT 1), ''), cost FROM expenses_by_root;
DROP TABLE expenses_by_root;
