-- Written once for both databases: {serial}, {bytes} and {clustered} are filled in for each.
-- Times are milliseconds since the Unix epoch. JSON is text, which keeps the order of its keys.

CREATE TABLE projects (
    project TEXT NOT NULL PRIMARY KEY,
    quota   TEXT NOT NULL
);
INSERT INTO projects VALUES ('default', '{}');

CREATE TABLE tokens (
    project    TEXT NOT NULL,
    name       TEXT NOT NULL,
    role       TEXT NOT NULL,
    hash       TEXT NOT NULL UNIQUE,
    created_at BIGINT NOT NULL,
    revoked_at BIGINT,
    PRIMARY KEY (project, name)
);

CREATE TABLE registrations (
    project      TEXT NOT NULL,
    name         TEXT NOT NULL,
    registration TEXT NOT NULL,
    given        {bytes} NOT NULL, -- the model as its admin wrote it, to be read back
    PRIMARY KEY (project, name)
);

-- A row a tree, so that trees do not wait for each other. It outlasts the tree's deletion.
CREATE TABLE expenses (
    project TEXT NOT NULL,
    period  TEXT NOT NULL, -- the month, as 2030-01
    root    TEXT NOT NULL,
    cost    BIGINT NOT NULL,
    PRIMARY KEY (project, period, root)
);

CREATE TABLE datasets (
    seq        {serial},
    project    TEXT NOT NULL,
    id         TEXT, -- null until the upload has ended
    columns    TEXT,
    row_count  BIGINT,
    touched_at BIGINT NOT NULL,
    deleted    BIGINT NOT NULL DEFAULT 0, -- its rows are gone, but finished runs refer to it
    UNIQUE (project, id)
);

CREATE TABLE dataset_rows (
    dataset BIGINT NOT NULL,
    number  BIGINT NOT NULL,
    fields  TEXT NOT NULL,
    PRIMARY KEY (dataset, number)
);

CREATE TABLE images (
    project TEXT NOT NULL,
    id      TEXT NOT NULL,
    bytes   {bytes} NOT NULL,
    PRIMARY KEY (project, id)
);

CREATE TABLE splits (
    seq     {serial},
    project TEXT NOT NULL,
    id      TEXT NOT NULL,
    UNIQUE (project, id)
);

CREATE TABLE members (
    split    BIGINT NOT NULL,
    part     TEXT NOT NULL,
    position BIGINT NOT NULL,
    dataset  BIGINT NOT NULL,
    number   BIGINT NOT NULL,
    grp      BIGINT NOT NULL, -- shared by duplicates
    PRIMARY KEY (split, part, position)
) {clustered};

-- How many searches a row has judged, in whichever dataset it stood.
CREATE TABLE looks (
    project TEXT NOT NULL,
    grp     BIGINT NOT NULL,
    times   BIGINT NOT NULL,
    PRIMARY KEY (project, grp)
) {clustered};

CREATE TABLE versions (
    project TEXT NOT NULL,
    id      TEXT NOT NULL,
    series  TEXT NOT NULL,
    number  BIGINT NOT NULL,
    version TEXT NOT NULL,
    PRIMARY KEY (project, id),
    UNIQUE (project, series, number)
);

CREATE TABLE runs (
    seq             {serial},
    project         TEXT NOT NULL,
    id              TEXT NOT NULL UNIQUE,
    root            TEXT NOT NULL,
    parent          TEXT,
    key             TEXT NOT NULL, -- the parent's ask that this run answers
    retries         BIGINT NOT NULL,
    kind            TEXT NOT NULL,
    name            TEXT NOT NULL,
    state           TEXT NOT NULL,
    cause           TEXT,
    state_at        BIGINT NOT NULL DEFAULT 0, -- when its state last changed
    revision        BIGINT NOT NULL DEFAULT 0, -- of the tree; kept on its root
    created_at      BIGINT NOT NULL,
    updated_at      BIGINT NOT NULL,
    total           BIGINT NOT NULL, -- cells
    repetitions     BIGINT NOT NULL,
    correct         BIGINT NOT NULL DEFAULT 0,
    incorrect       BIGINT NOT NULL DEFAULT 0,
    unparsed        BIGINT NOT NULL DEFAULT 0,
    failed          BIGINT NOT NULL DEFAULT 0,
    recorded        BIGINT NOT NULL DEFAULT 0,
    reused          BIGINT NOT NULL DEFAULT 0,
    recalled_calls  BIGINT NOT NULL DEFAULT 0, -- replies from the record, and their worth
    recalled_cost   BIGINT NOT NULL DEFAULT 0,
    spending        TEXT NOT NULL DEFAULT '[]' -- the sums of its calls, by account
);
CREATE INDEX runs_by_root ON runs (root);
CREATE INDEX runs_by_change ON runs (state_at);

-- Apart from runs, whose counters change with every commit while these seldom do.
CREATE TABLE machines (
    run     TEXT NOT NULL PRIMARY KEY,
    machine TEXT NOT NULL
);

CREATE TABLE artifacts (
    run     TEXT NOT NULL,
    name    TEXT NOT NULL,
    size    BIGINT NOT NULL,
    sha256  TEXT NOT NULL,
    content {bytes} NOT NULL,
    PRIMARY KEY (run, name)
);

CREATE TABLE jobs (
    run       TEXT NOT NULL PRIMARY KEY,
    identity  TEXT NOT NULL,
    budget    TEXT NOT NULL, -- as in the job, which is too large to read for every call
    hold_back TEXT,
    job       TEXT NOT NULL
);
CREATE INDEX jobs_by_identity ON jobs (identity);

CREATE TABLE uses (
    run     TEXT NOT NULL,
    dataset TEXT NOT NULL,
    PRIMARY KEY (run, dataset)
);
CREATE INDEX uses_by_dataset ON uses (dataset);

CREATE TABLE requests (
    project TEXT NOT NULL,
    id      TEXT NOT NULL,
    run     TEXT NOT NULL,
    PRIMARY KEY (project, id)
);

CREATE TABLE events (
    seq    {serial},
    root   TEXT NOT NULL,
    run    TEXT NOT NULL,
    at     BIGINT NOT NULL,
    kind   TEXT NOT NULL,
    detail TEXT NOT NULL,
    actor  TEXT -- whose request led to it
);
CREATE INDEX events_by_root ON events (root, seq);

-- Unfinished tasks only. The table is its own outbox: a task is published whenever publish_at
-- comes round, until a claim clears that. With neither that nor a holder, it waits for a resume.
CREATE TABLE tasks (
    id          TEXT NOT NULL PRIMARY KEY,
    root        TEXT NOT NULL,
    run         TEXT NOT NULL,
    key         TEXT NOT NULL,
    retries     BIGINT NOT NULL,
    kind        TEXT NOT NULL,
    attempt     BIGINT NOT NULL DEFAULT 0,
    publish_at  BIGINT,
    free_at     BIGINT NOT NULL, -- when it was made, or last released
    publishes   BIGINT NOT NULL DEFAULT 0,
    holder      TEXT,
    lease_until BIGINT,
    losses      BIGINT NOT NULL DEFAULT 0,
    halts       BIGINT NOT NULL DEFAULT 0,
    withdrawn   BIGINT NOT NULL DEFAULT 0, -- by its workflow; it stays until its holder lets go
    outdated    BIGINT NOT NULL DEFAULT 0, -- its holder has an old key or limit
    task        TEXT NOT NULL
);
CREATE INDEX tasks_by_root ON tasks (root);
CREATE INDEX tasks_to_publish ON tasks (publish_at) WHERE publish_at IS NOT NULL;
CREATE INDEX tasks_called_back ON tasks (root) WHERE withdrawn + outdated > 0;
CREATE INDEX tasks_leased ON tasks (lease_until) WHERE lease_until IS NOT NULL;

-- Calls that may be in flight, each as it is booked if its worker is never heard of again.
CREATE TABLE reservations (
    receipt {bytes} NOT NULL PRIMARY KEY,
    root    TEXT NOT NULL,
    run     TEXT NOT NULL,
    task    TEXT NOT NULL,
    cost    BIGINT NOT NULL,
    call    TEXT NOT NULL
);
CREATE INDEX reservations_by_root ON reservations (root);

-- Money is in billionths of a dollar.
CREATE TABLE calls (
    seq              {serial},
    fingerprint      {bytes} NOT NULL,
    receipt          {bytes} NOT NULL,
    id               {bytes} NOT NULL,
    root             BIGINT NOT NULL, -- runs.seq
    run              BIGINT NOT NULL, -- runs.seq
    key              TEXT NOT NULL,
    role             TEXT NOT NULL,
    phase            TEXT NOT NULL,
    model            TEXT NOT NULL,
    answered         BIGINT NOT NULL,
    replayable       BIGINT NOT NULL,
    reply            {bytes} NOT NULL, -- exact, and PostgreSQL's text holds no NUL
    reasoning        TEXT,
    flaw             TEXT,
    tool_calls       TEXT NOT NULL,
    input_tokens     BIGINT NOT NULL,
    output_tokens    BIGINT NOT NULL,
    reasoning_tokens BIGINT NOT NULL,
    cache_read       BIGINT NOT NULL,
    cache_write      BIGINT NOT NULL,
    estimated        BIGINT NOT NULL,
    cost             BIGINT,
    reserved         BIGINT,
    latency_ms       BIGINT NOT NULL,
    UNIQUE (fingerprint, receipt)
);
CREATE INDEX calls_by_root ON calls (root, seq);

CREATE TABLE cells (
    run        BIGINT NOT NULL, -- runs.seq
    position   BIGINT NOT NULL,
    repetition BIGINT NOT NULL,
    grade      TEXT NOT NULL,
    scores     TEXT,
    class      TEXT,
    decision   TEXT,
    cause      TEXT,
    reply      TEXT,
    reasoning  TEXT,
    latency_ms BIGINT,
    reused     BIGINT NOT NULL,
    receipts   {bytes} NOT NULL, -- 16 bytes each
    failure    TEXT,
    score      BIGINT, -- in millionths, for queries to compare
    PRIMARY KEY (run, position, repetition)
) {clustered};

-- The replies that a comparison's runs took from the record, to be charged to their methods.
CREATE TABLE loans (
    run         TEXT NOT NULL,
    fingerprint {bytes} NOT NULL,
    receipt     {bytes} NOT NULL,
    PRIMARY KEY (run, receipt)
) {clustered};

CREATE TABLE search_log (
    run      TEXT NOT NULL,
    sequence BIGINT NOT NULL,
    id       TEXT, -- of a request that may be repeated
    entry    TEXT NOT NULL,
    PRIMARY KEY (run, sequence),
    UNIQUE (run, id)
);

-- The state of external optimisers.
CREATE TABLE checkpoints (
    identity TEXT NOT NULL,
    run      TEXT NOT NULL,
    state    {bytes} NOT NULL,
    PRIMARY KEY (identity, run)
);
